import shutil
import time

import pytest

from semicot_jax.workdir.event_file import EventFile, Point
from semicot_jax.workdir.workdir import Workdir
from tests.curves import curves, running_tensorboard


def points(*values):
    return [Point(step, 100.0 + step, {"loss": value}) for step, value in enumerate(values, 1)]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "tensorboard" / "run"


@pytest.fixture
def new_process(tmp_path):
    return lambda: EventFile(Workdir.at(str(tmp_path)), "run")


def test_a_running_tensorboard_follows_new_points_and_resumed_runs(new_process, folder):
    (events := new_process()).write(points(9))
    reload = running_tensorboard(folder)
    assert reload("loss") == [(1, 9)]
    events.write(points(9, 8, 7, 6))
    assert reload("loss") == [(1, 9), (2, 8), (3, 7), (4, 6)]
    for resumed in ([9, 8, 5], [9, 8, 5, 4], [3]):
        new_process().write(points(*resumed))
        assert reload("loss") == curves(folder)["loss"] == [*enumerate(resumed, 1)]
    assert len([*folder.iterdir()]) == 2


def test_a_reader_that_keeps_the_file_open_gets_the_new_points(new_process, folder):
    """TensorBoard's default loader, which is written in Rust, reads like this."""
    (events := new_process()).write(points(9))
    (path,) = folder.iterdir()
    with path.open("rb") as file:
        first = file.read()
        events.write(points(9, 8))
        assert first != first + file.read() == path.read_bytes()


def test_the_same_points_again_change_no_file(new_process, folder):
    new_process().write(points(9, 8), "key")
    before = {path: path.stat().st_mtime_ns for path in folder.iterdir()}
    events = new_process()
    assert events.read() == (points(9, 8), "key")
    events.write(points(9, 8), "key")
    assert {path: path.stat().st_mtime_ns for path in folder.iterdir()} == before


def test_a_file_that_is_cut_short_or_deleted_is_written_anew(new_process, folder):
    (events := new_process()).write(points(9, 8))
    (path,) = folder.iterdir()
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        assert new_process().read()[0] in ([], points(9))
    events.write(points(9, 8, 7))
    assert curves(folder)["loss"] == [(1, 9), (2, 8), (3, 7)]
    shutil.rmtree(folder)
    events.write(points(9, 8, 7, 6))
    assert len(curves(folder)["loss"]) == 4


def test_an_earlier_releases_file_is_superseded_and_a_users_is_kept(new_process, folder):
    folder.mkdir(parents=True)
    ours, theirs = folder / "events.out.tfevents.0", folder / "events.out.tfevents.1700000000.pc"
    for path in (ours, theirs):
        path.write_bytes(b"events")
    new_process().write(points(9))
    assert (ours.read_bytes(), theirs.read_bytes()) == (b"", b"events")


def test_a_failure_is_said_once_and_the_next_update_makes_up_for_it(new_process, folder, capsys):
    events = new_process()
    folder.parent.write_text("a file where the folder should be")
    for values in ([9], [9, 8]):
        with events.updating():
            events.write(points(*values))
    assert capsys.readouterr().err.count("could not be updated") == 1
    folder.parent.unlink()
    events.write(points(9, 8, 7))
    assert curves(folder)["loss"] == [(1, 9), (2, 8), (3, 7)]


@pytest.mark.parametrize(("seconds", "wait"), [([0.01], 10), ([3], 10), ([5.2, 3], 150)])
def test_after_the_warm_up_a_slow_update_puts_off_the_next(new_process, monkeypatch, seconds, wait):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    events = new_process()
    for each in seconds:
        with events.updating():
            now[0] += each
    now[0] += wait - 1
    assert not events.is_due()
    now[0] += 2
    assert events.is_due()
