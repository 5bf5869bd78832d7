"""Real processes: kills, a full disk, and two hosts on loopback."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from etils import epath

from semicot_jax.main import main
from semicot_jax.workdir import lock
from tests.outputs import chains, losses, results
from tests.workflows.test_benchmark import SMALL

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
TRAINING = {"train.steps": 6, "train.rounds": 2, "train.lora_rank": 0}
PATIENCE = 600  # seconds after which a process counts as hanging


def start(arguments, sabotage=(), devices=1, **environment):
    module = ["tests.workflows.sabotage", *sabotage] if sabotage else ["semicot_jax.main"]
    return subprocess.Popen(
        [sys.executable, "-m", *module, *arguments],
        cwd=ROOT,
        env={**os.environ, "JAX_NUM_CPU_DEVICES": str(devices), **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(*processes):
    """The exit statuses, and all that the processes printed."""
    try:
        output = "".join(process.communicate(timeout=PATIENCE)[0] for process in processes)
    finally:
        for process in processes:
            process.kill()
    print(output)
    return [process.returncode for process in processes], output


def two_hosts(arguments, sabotage=(), devices=1):
    """Started by hand, so that no launcher ends one host for the other. Host 1 is sabotaged."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    shared = {"SEMICOT_COORDINATOR": address, "SEMICOT_NUM_PROCESSES": "2"}
    return finish(
        *(
            start(arguments, sabotage * host, devices, SEMICOT_PROCESS_ID=str(host), **shared)
            for host in range(2)
        )
    )


@pytest.fixture(scope="module")
def whole(job, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("whole")
    assert finish(start(job(workdir, TRAINING)))[0] == [0]
    return workdir


def assert_identical(workdir, whole):
    assert chains(workdir, "*/*.jsonl") + chains(workdir) == chains(whole, "*/*.jsonl") + chains(
        whole
    )
    assert losses(workdir) == losses(whole)
    assert results(workdir) | {"cost": 0} == results(whole) | {"cost": 0}
    for name in ("decisions.jsonl", "selected.jsonl", "export/model.safetensors"):
        assert (workdir / name).read_bytes() == (whole / name).read_bytes()


def assert_alike(workdir, whole):
    for pattern in ("*.jsonl", "semicot-round2*/*.jsonl"):
        assert chains(workdir, pattern) == chains(whole, pattern) != []
    assert losses(workdir) == pytest.approx(losses(whole), abs=1e-4)
    assert results(workdir)["arms"] == results(whole)["arms"]


def test_kills_while_sampling_training_and_saving_change_nothing(job, whole, tmp_path):
    arguments = job(tmp_path, TRAINING)
    for moment in ("sampling", "training", "saving"):
        assert finish(start(arguments, (moment, "SIGKILL")))[0] == [-signal.SIGKILL]
        assert not (tmp_path / "results.json").exists()
    assert finish(start(arguments))[0] == [0]
    assert_identical(tmp_path, whole)


def test_ctrl_c_says_how_to_go_on_and_keeps_the_work(job, whole, tmp_path):
    for moment in ("sampling", "training"):
        statuses, output = finish(start(job(tmp_path, TRAINING), (moment, "SIGINT")))
        assert (statuses, "Traceback" in output) == ([130], False)
        assert output.endswith("Interrupted. The same command resumes.\n")
        assert chains(tmp_path)
    assert list(tmp_path.glob("checkpoints/*/3"))
    assert main(job(tmp_path, TRAINING)) == 0
    assert_alike(tmp_path, whole)


def test_a_workdir_in_use_is_refused(job, tmp_path):
    with lock.hold(epath.Path(tmp_path)):
        statuses, output = finish(start(job(tmp_path)))
    assert statuses == [2]
    assert "Another run is using" in output


def test_a_full_disk_while_saving_is_named_and_the_run_resumes(job, whole, tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=400k", "tmpfs", tmp_path]
    if os.geteuid() or subprocess.run(mount, check=False).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        statuses, output = finish(start(job(tmp_path, TRAINING)))
        assert statuses == [2]
        assert "the disk is full" in output
        assert "Traceback" not in output
        assert (tmp_path / "checkpoints").exists()
        subprocess.run(["mount", "-o", "remount,size=64m", tmp_path], check=True)
        assert finish(start(job(tmp_path, TRAINING)))[0] == [0]
        assert_identical(tmp_path, whole)
    finally:
        subprocess.run(["umount", tmp_path], check=True)


def test_two_launched_hosts_give_one_hosts_chains_and_losses(job, whole, tmp_path):
    """Each has a copy of the model on two devices; of three test batches, one host gets two."""
    launcher = [sys.executable, "-m", "launch.local", "--processes=2", "--cpu-devices=2", "--"]
    arguments = job(tmp_path, TRAINING | {"mesh.model": 2, "mesh.fsdp": 2})
    subprocess.run([*launcher, *arguments], cwd=ROOT, check=True, timeout=PATIENCE)
    assert_alike(tmp_path, whole)
    assert results(tmp_path)["cost"]["useful_tokens"] == results(whole)["cost"]["useful_tokens"]


def test_a_model_that_spans_two_hosts(job, whole, tmp_path):
    statuses, output = two_hosts(job(tmp_path, TRAINING | {"mesh.model": 2}))
    assert statuses == [0, 0]
    assert output.count("unlabeled: 22/22 questions") == 1
    assert_alike(tmp_path, whole)
    assert (tmp_path / "export/model.safetensors").exists()


def test_killing_one_host_ends_the_other_and_any_host_count_resumes(job, whole, tmp_path):
    arguments = job(tmp_path, TRAINING)
    (survivor, killed), _ = two_hosts(arguments, ("sampling", "SIGKILL"))
    assert killed == -signal.SIGKILL
    assert survivor != 0
    assert two_hosts(arguments, ("training", "SIGTERM"))[0] == [75, 75]
    assert finish(start(arguments))[0] == [0]
    assert_alike(tmp_path, whole)


def test_sigterm_while_the_weights_load_exits_75_too(job, tmp_path):
    statuses, output = finish(start(job(tmp_path), ("loading", "SIGTERM")))
    assert (statuses, output.count("The same command resumes.")) == ([75], 1)


def test_sigterm_to_one_host_stops_the_sampling_of_both(job, tmp_path):
    fields = {"data.test": "", "sampling.num_chains": 256}
    statuses, output = two_hosts(job(tmp_path, fields), ("decoding", "SIGTERM"))
    assert (statuses, "Traceback" in output) == ([75, 75], False)
    assert len(chains(tmp_path)) < 11  # host 0 has not gone on to the end of its share


def test_preflight_on_two_hosts(job, tmp_path):
    changes = {"workflow": "preflight", "mesh.model": 4}
    statuses, output = two_hosts(job(tmp_path, changes), devices=2)
    assert statuses == [0, 0]
    assert "4 cpu devices on 2 hosts agree" in output


def test_the_benchmark_counts_both_hosts(tiny_llama, tmp_path):
    fields = SMALL | {"model.name": tiny_llama[0], "benchmark.training": "full"}
    overrides = [f"--config.{name}={value}" for name, value in fields.items()]
    assert two_hosts(["--config=benchmark", f"--workdir={tmp_path}", *overrides])[0] == [0, 0]
    found = results(tmp_path)["benchmark"]
    assert (found["hardware"]["hosts"], found["sampling"][0]["useful_tokens"]) == (2, 2 * 2 * 6)
