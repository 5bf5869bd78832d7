"""What holds on every platform."""

import shlex
import subprocess

import pytest

CLOUD = ("--name=run", "--project=p", "--zone=z")
LAUNCHERS = {
    "gcluster": (*CLOUD[:2], "--location=l", "--cluster=c", "--compute-type=v6e-16", "--image=r/s"),
    "local": ("--processes=2",),
    "slurm": ("--nodes=2", "--gpus-per-node=8", "--time=60", "--python=python"),
    "tpu": (*CLOUD, "--accelerator-type=v6e-16", "--spot", "--poll-seconds=0.01"),
    "xpk": (*CLOUD, "--cluster=c", "--tpu-type=v6e-16", "--image=repository/semicot"),
}


# gcluster sends no token, which test_gcluster.py checks.
@pytest.mark.parametrize("launcher", sorted(set(LAUNCHERS) - {"gcluster"}))
def test_arguments_config_and_token_reach_every_host_unchanged(world, launcher):
    job = ("--config", f"{world.config}", "--workdir", "gs://b/a $b", *world.awkward)
    variable = "a 'b' $c; d"
    status, output = world.run(launcher, *LAUNCHERS[launcher], f"--env=MINE={variable}", job=job)
    assert status == 0, output
    assert len(world.jobs()) == (1 if launcher == "xpk" else 2)
    for record in world.jobs():
        assert record["argv"][1:] == ["--workdir=gs://b/a $b", *world.awkward]
        assert record["argv"][0].endswith("/my config.py")
        assert record["config"] == "my own"
        assert record["env"]["MINE"] == variable
        assert record["env"]["HF_TOKEN"] == world.token
        if launcher != "local":
            assert str(world.config) not in record["argv"][0]
            assert record["file"].endswith("/source/semicot_jax/main.py")
    assert world.files_with_token() == []


@pytest.mark.parametrize("launcher", sorted(LAUNCHERS))
@pytest.mark.parametrize("shipped", [False, True], ids=["file", "name"])
def test_a_configs_argument_reaches_every_host_unchanged(world, launcher, shipped):
    argument = ":size=a/b:c, 'two' $words" + "." * 300  # longer than a file's name can be
    job = (f"--config={'shipped' if shipped else world.config}{argument}", "--workdir=gs://b/w")
    status, output = world.run(launcher, *LAUNCHERS[launcher], job=job)
    assert status == 0 and world.jobs(), output
    for record in world.jobs():
        if shipped:
            assert record["argv"][0] == f"--config=shipped{argument}"
        else:
            assert record["argv"][0].endswith(f"/my config.py{argument}")
            assert record["config"] == "my own"
            assert (str(world.config) in record["argv"][0]) == (launcher == "local")


@pytest.mark.parametrize(
    ("launcher", "expected"),
    [
        ("gcluster", "--grace-period=300s"),
        ("local", "SEMICOT_PROCESS_ID=1"),
        ("slurm", "--signal=B:USR1@300"),
        ("tpu", "--runtime-version=v2-alpha-tpuv6e"),
        ("xpk", "--restart-on-exit-codes=75"),
    ],
)
def test_a_dry_run_prints_valid_shell_and_runs_nothing(world, launcher, expected):
    job = ("--config=shipped", "--workdir=gs://b/w", *world.awkward)
    process = world.start(launcher, *LAUNCHERS[launcher], "--dry-run", job=job)
    status, output = world.finish(process)
    assert status == 0
    assert expected in output and shlex.quote(world.awkward[2]) in output
    assert subprocess.run(["bash", "-n"], input=output, text=True).returncode == 0
    assert world.calls() == world.jobs() == []
    assert not (world.checkout / "runs").exists()


@pytest.mark.parametrize(
    ("launcher", "option", "job", "message"),
    [
        ("gcluster", f"--name={'a' * 29}", None, "limit is 28"),
        ("gcluster", "--image=semicot:latest", None, "has a tag"),
        ("gcluster", "--gcluster-flag=--env=HF_TOKEN=hf_not", None, "HF_TOKEN_PATH"),
        ("local", "--env=A=b", ["--config=shipped"], "needs --workdir"),
        ("local", "--env=A=b", ["--workdir=w", "--config"], "needs --config"),
        ("local", "--env=A B=c", None, "NAME=VALUE"),
        ("local", "--processes=0", None, "above 0"),
        ("slurm", "--python=absent", None, "not an executable"),
        ("tpu", "--env=HF_TOKEN=hf_not", None, "Export HF_TOKEN"),
        ("slurm", "--env=SEMICOT_API_KEY=hf_not", None, "Export SEMICOT_API_KEY"),
        ("tpu", "--env=A=b", ["--config=typo", "--workdir=gs://b"], "neither a file"),
        ("tpu", "--env=A=b", ["--config=typo:arg", "--workdir=gs://b"], "typo is neither a file"),
        ("tpu", "--env=A=b", ["--config=shipped", "--workdir=w"], "gs://"),
        ("tpu", "--accelerator-type=v5e-16", None, "v5litepod"),
        ("tpu", "--accelerator-type=", None, "need --accelerator-type"),
        ("tpu", "--name=a;b", None, "lowercase"),
        ("xpk", "--image=semicot:latest", None, "has a tag"),
        ("xpk", "--env=A=b", ["--config=shipped", "--workdir=w"], "gs://"),
    ],
)
def test_a_mistake_is_refused_before_any_command(world, launcher, option, job, message):
    job = job or ["--config=shipped", "--workdir=gs://b/w"]
    status, output = world.run(launcher, *LAUNCHERS[launcher], option, job=job)
    assert status == 2 and message in output
    assert world.calls() == []
