import subprocess
import sys

from launch import bundle
from launch.job import Job


def test_a_real_bundle_builds_with_its_configs_and_extras(tmp_path):
    bundle.write(Job("quickstart", "run", (), {}), tmp_path / "bundle")
    source = tmp_path / "bundle/source"
    build = [sys.executable, "setup.py", "--quiet", "egg_info", "build", "--build-lib=lib"]
    subprocess.run(build, cwd=source, check=True)
    assert (source / "lib/semicot_jax/configs/tpu_v6e_16.py").is_file()
    assert (source / "lib/semicot_jax/sampling/sampler.py").is_file()
    requires = (source / "semicot_jax.egg-info/requires.txt").read_text()
    assert all(f"[{extra}]" in requires for extra in ("tpu", "cuda", "gcs"))
