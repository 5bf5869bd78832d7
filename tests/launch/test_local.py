import os
import signal
import subprocess

import pytest


def variable(world, name):
    return [record["env"].get(name) for record in world.jobs()]


def test_processes_share_a_loopback_coordinator(world):
    world.environment["SEMICOT_DISTRIBUTED"] = "1"
    assert world.run("local", "--processes=3", "--cpu-devices=4")[0] == 0
    (coordinator,) = set(variable(world, "SEMICOT_COORDINATOR"))
    assert coordinator.startswith("127.0.0.1:")
    assert variable(world, "SEMICOT_PROCESS_ID") == ["0", "1", "2"]
    assert variable(world, "SEMICOT_NUM_PROCESSES") == ["3"] * 3
    assert variable(world, "SEMICOT_DISTRIBUTED") == [None] * 3
    assert variable(world, "JAX_NUM_CPU_DEVICES") == ["4"] * 3
    assert variable(world, "JAX_PLATFORMS") == ["cpu"] * 3


@pytest.mark.parametrize(
    ("options", "shares"),
    [([], ["0,1", "2,3"]), (["--env=CUDA_VISIBLE_DEVICES=3,1"], ["3", "1"])],
)
def test_gpus_are_divided(world, options, shares):
    world.add_tool("nvidia-smi", "seq 0 3")
    world.run("local", "--processes=2", *options)
    assert variable(world, "CUDA_VISIBLE_DEVICES") == shares


def test_gpus_that_do_not_divide_are_refused(world):
    status, output = world.run("local", "--processes=3", "--env=CUDA_VISIBLE_DEVICES=0,1")
    assert status == 2 and "2 GPUs" in output


def test_the_first_failure_is_the_status(world):
    assert world.run("local", "--processes=2", plan="wait/7")[0] == 7


def test_a_killed_process_ends_even_another_that_ignores_sigterm(world):
    launcher = world.start("local", "--processes=2", "--grace-seconds=1", plan="stuck/wait")
    stuck, victim = world.wait_for_jobs(2)
    os.kill(victim["pid"], signal.SIGKILL)
    assert world.finish(launcher)[0] == 137
    with pytest.raises(ProcessLookupError):
        os.kill(stuck["pid"], 0)


def test_sigterm_lets_every_process_save(world):
    launcher = world.start("local", "--processes=2", plan="wait")
    world.wait_for_jobs(2)
    launcher.terminate()
    assert world.finish(launcher)[0] == 75
    assert world.saved() == 2


def test_sigint_is_forwarded(world):
    launcher = world.start("local", "--processes=1", plan="wait")
    world.wait_for_jobs(1)
    launcher.send_signal(signal.SIGINT)
    status, output = world.finish(launcher)
    assert status == 130 and "Process 0 ended with status 130" in output


def test_the_printed_commands_run_the_job(world):
    job = ("--config=shipped", "--workdir=w", *world.awkward)
    _, printed = world.run("local", "--processes=2", "--dry-run", job=job)
    subprocess.run(["bash", "-c", printed], cwd=world.checkout, env=world.environment, check=True)
    assert [record["argv"] for record in world.jobs()] == [list(job)] * 2
