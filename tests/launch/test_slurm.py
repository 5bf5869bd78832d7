import os
import signal

import pytest

SLURM = ("slurm", "--gpus-per-node=8", "--time=60", "--python=python")


def signal_batch(world, number):
    file = world.root / "batch-pid"
    world.wait_until(lambda: file.exists() and file.read_text())
    os.kill(int(file.read_text()), number)


def batch_status(world):
    return int((world.root / "batch-status").read_text())


def test_each_node_is_one_process_with_an_explicit_rank(world):
    world.environment["SEMICOT_DISTRIBUTED"] = "1"
    world.run(*SLURM, "--nodes=2")
    assert [
        {name: value for name, value in record["env"].items() if name.startswith("SEMICOT")}
        for record in world.jobs()
    ] == [
        {"SEMICOT_COORDINATOR": "gpu1:21234", "SEMICOT_NUM_PROCESSES": "2", "SEMICOT_PROCESS_ID": i}
        for i in "01"
    ]


def test_one_node_is_a_plain_process(world):
    world.run(*SLURM)
    (record,) = world.jobs()
    assert not any(name.startswith("SEMICOT") for name in record["env"])


@pytest.mark.parametrize(("restarts", "requeues"), [(2, 1), (3, 0)])
def test_the_warning_saves_and_requeues_up_to_the_limit(world, restarts, requeues):
    world.environment["SLURM_RESTART_COUNT"] = str(restarts)
    launcher = world.start(*SLURM, "--nodes=2", "--max-restarts=3", plan="wait")
    world.wait_for_jobs(2)
    signal_batch(world, signal.SIGUSR1)
    world.finish(launcher)
    assert (world.saved(), batch_status(world)) == (2, 75)
    assert len(world.calls("scontrol", "requeue", "31234")) == requeues


def test_a_cancelled_job_saves_and_is_not_requeued(world):
    launcher = world.start(*SLURM, plan="wait")
    (record,) = world.wait_for_jobs(1)
    signal_batch(world, signal.SIGTERM)
    os.kill(record["pid"], signal.SIGTERM)
    world.finish(launcher)
    assert batch_status(world) == 75
    assert world.calls("requeue") == []


def test_a_crash_is_not_requeued(world):
    world.run(*SLURM, plan="1")
    assert batch_status(world) == 1
    assert world.calls("requeue") == []


@pytest.mark.parametrize(("workdir", "extras"), [("w", "[cuda]"), ("gs://b", "[cuda,gcs]")])
def test_without_a_python_it_installs_the_copy(world, workdir, extras):
    job = ("--config=shipped", f"--workdir={workdir}")
    _, output = world.run(*SLURM[:-1], "--dry-run", job=job)
    *_, install, submit = output.splitlines()
    assert "constraints.txt" in install and f"/source{extras}" in install
    assert "/venv/bin/python" in submit
