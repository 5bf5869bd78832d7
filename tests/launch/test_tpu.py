import json
import os
import signal

import pytest

EXISTING = ("tpu", "--name=run", "--project=p", "--zone=z", "--poll-seconds=0.01")
SPOT = (*EXISTING, "--accelerator-type=v6e-16", "--spot")


def slices(world):
    return sorted(file.name for file in (world.root / "slices").iterdir())


def set_state(world, name, state):
    (world.root / "slices/.next").write_text(json.dumps(state))
    (world.root / "slices/.next").rename(world.root / "slices" / name)


def take_away(world, initiator):
    jobs = world.wait_for_jobs(2)
    set_state(world, slices(world)[0], {"state": "SUSPENDED", "stateInitiator": initiator})
    for record in jobs:
        os.kill(record["pid"], signal.SIGKILL)


def let_finish(jobs):
    for record in jobs:
        os.kill(record["pid"], signal.SIGUSR2)


def test_a_preempted_slice_is_replaced_and_the_same_code_resumes(world):
    set_state(world, "run-of-a-colleague", {"state": "ACTIVE"})
    launcher = world.start(*SPOT, plan="wait,0")
    world.wait_for_jobs(2)
    (world.checkout / "semicot_jax/main.py").write_text("raise SystemExit(9)")
    take_away(world, "SERVICE")
    status, output = world.finish(launcher)
    assert status == 0 and "[worker 1] hello from host 1" in output
    assert len(world.calls("create", "--spot")) == 2
    assert [record["env"]["SEMICOT_DISTRIBUTED"] for record in world.jobs()] == ["1"] * 4
    assert slices(world) == ["run-of-a-colleague"]


def test_a_slice_that_someone_deleted_is_not_replaced(world):
    launcher = world.start(*SPOT, plan="wait")
    take_away(world, "USER")
    assert world.finish(launcher)[0] == 2
    assert len(world.calls("create")) == 1 and slices(world) == []


@pytest.mark.parametrize(("plan", "expected"), [("1", 1), ("1/2", 2), ("wait/134", 134)])
def test_a_job_that_fails_by_itself_runs_once(world, plan, expected):
    assert world.run(*SPOT, plan=plan)[0] == expected
    assert len(world.jobs()) == 2 and slices(world) == []


def test_a_failed_install_runs_no_job(world):
    world.add_tool("python3", "echo no network; exit 1")
    status, output = world.run(*SPOT)
    assert status == 1 and "no network" in output
    assert world.jobs() == slices(world) == world.files_with_token() == []


def test_sigterm_on_a_worker_restarts_on_the_same_slice_up_to_the_limit(world):
    assert world.run(*SPOT, "--max-restarts=1", plan="1/75")[0] == 75
    assert len(world.jobs()) == 4
    assert len(world.calls("create")) == 1 and slices(world) == []


def test_a_rebooted_worker_resumes(world):
    launcher = world.start(*SPOT, plan="wait,0")
    os.killpg(os.getpgid(world.wait_for_jobs(2)[1]["pid"]), signal.SIGKILL)
    assert world.finish(launcher)[0] == 0
    assert len(world.jobs()) == 4


def test_dropped_connections_neither_stop_nor_repeat_the_job(world):
    world.fail("scp", 1)
    world.fail("ssh-reply", 2)
    launcher = world.start(*SPOT, plan="wait")
    jobs = world.wait_for_jobs(2)
    # An outage on the launcher's side, longer than the patience for a silent slice.
    world.fail("list", 12)
    world.fail("ssh", 12)
    world.wait_until(lambda: (world.root / "fail-ssh").read_text() == "0")
    let_finish(jobs)
    assert world.finish(launcher)[0] == 0
    assert len(world.jobs()) == 2 and len(world.calls("create")) == 1


@pytest.mark.parametrize("verb", ["scp", "create-reply"])
def test_a_launch_that_cannot_start_leaves_no_slice(world, verb):
    world.fail(verb, 99)
    assert world.run(*SPOT)[0] == 2
    assert len(world.calls("create")) == 1 and slices(world) == []


def test_a_failed_request_is_explained_and_not_repeated(world):
    world.environment["FAKE_GRANT"] = '{"state": "FAILED", "failedData": {"error": "no quota"}}'
    status, output = world.run(*SPOT)
    assert status == 2 and "no quota" in output
    assert len(world.calls("create")) == 1 and slices(world) == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_ending_the_launcher_saves_and_deletes(world, number):
    launcher = world.start(*SPOT, plan="wait")
    world.wait_for_jobs(2)
    launcher.send_signal(number)
    assert world.finish(launcher)[0] == 128 + number
    assert world.saved() == 2 and slices(world) == []


def test_a_slice_that_cannot_be_deleted_is_an_error_even_after_success(world):
    world.fail("delete", 99)
    status, output = world.run(*SPOT)
    assert status == 2 and f"{slices(world)[0]} COULD NOT BE DELETED" in output


def test_a_slice_from_another_launch_is_reported_and_kept(world):
    set_state(world, "run-0123abcd", {"state": "ACTIVE"})
    status, output = world.run(*SPOT)
    assert status == 2 and "delete run-0123abcd --force" in output
    assert slices(world) == ["run-0123abcd"] and world.calls("create") == []


def test_an_existing_tpu_runs_one_job_at_a_time_and_is_kept(world):
    set_state(world, "run", "READY")
    first = world.start(*EXISTING, plan="wait")
    jobs = world.wait_for_jobs(2)
    status, output = world.run(*EXISTING)
    assert status == 2 and "still running" in output
    let_finish(jobs)
    status, output = world.finish(first)
    assert status == 0 and "still billed" in output
    assert len(world.jobs()) == 2 and slices(world) == ["run"]


def test_a_preempted_existing_tpu_is_not_replaced(world):
    set_state(world, "run", "PREEMPTED")
    status, output = world.run(*EXISTING)
    assert status == 2 and "PREEMPTED" in output
    assert world.calls("create") == world.calls("delete") == []
