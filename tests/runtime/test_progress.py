"""The clock is injected, so each test says when every unit finishes."""

import re
import sys
import time

import jax
import pytest

from semicot_jax.runtime import heartbeat, speed
from semicot_jax.runtime.progress import progress, titled


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


def estimates(finish_times, total, asked_at):
    """Returns what `Speed` says at each of the times, for work that began at the time 0."""
    meter, done, found = speed.Speed(0), 0, {}
    for now, is_query in sorted([(t, False) for t in finish_times] + [(t, True) for t in asked_at]):
        if is_query:
            found[now] = meter.estimate(total - done, now)
        else:
            meter.add(1, now)
            done += 1
    return found


def test_a_piped_log_has_few_lines_and_counts_only_this_runs_work(capsys):
    clock = Clock()
    with progress("student", 9000, 10_000, "steps", clock) as advance:
        clock.now += 40  # the first step is slow
        for _ in range(1000):
            clock.now += 0.5
            advance(1)
    first, slow, *middle, last = capsys.readouterr().err.splitlines()
    assert (first, slow) == ("student: 9000/10000 steps", "student: 9001/10000 steps")
    assert middle[0] == "student: 9061/10000 steps, 2.0 steps/s, about 8 min left"
    assert middle[-1] == "student: 9961/10000 steps, 2.0 steps/s, about 20 s left"
    assert len(middle) == 500 // 30
    assert re.fullmatch(r"student: 10000/10000 steps, \d+ s", last)


def test_the_heartbeat_gives_the_estimate_in_place_of_a_line(capsys):
    clock = Clock()
    with progress("unlabeled", 0, 5000, "questions", clock) as advance:
        for _ in range(10):
            for _ in range(5):
                clock.now += 4
                advance(1)
            said = heartbeat.log.count()
    assert said == "unlabeled: 50/5000 questions, 15.0 questions/min, about 5 h 30 min left"
    assert capsys.readouterr().err == "unlabeled: 0/5000 questions\n"


@pytest.mark.parametrize("spread", [0, 60])
def test_bursts_give_the_true_speed_and_the_first_gives_none(spread):
    times = [300 * wave - spread * i / 64 for wave in range(1, 21) for i in range(64)]
    found = estimates(times, len(times), range(5, 5400, 10))
    assert [now for now, each in found.items() if not each] == [*range(5, 600 - spread, 10)]
    for now, (rate, left) in ((now, each) for now, each in found.items() if each):
        assert rate == pytest.approx(64 / 300)
        assert left == pytest.approx(6000 - now, abs=300 if spread else 1e-6)


def test_pauses_for_validation_count_toward_the_time_left():
    times = [step + 50 * ((step - 1) // 100) for step in range(1, 1001)]
    for now, (_, left) in estimates(times, 1000, [200, 500, 800]).items():
        assert left == pytest.approx(times[-1] - now, rel=0.05)


def test_work_that_has_stalled_or_is_overdue_has_no_estimate():
    found = estimates(range(1, 101), 1000, [100, 150, 200])
    assert found == {100: (1, 900), 150: (1, 850), 200: None}
    assert estimates(range(1, 101), 110, [120]) == {120: None}


def test_the_clock_leaves_out_compilation(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 1000.0)
    before = speed.working_time()
    double = jax.jit(lambda x: 2 * x)
    double(1)
    after = speed.working_time()
    double(2)
    assert speed.working_time() == after < before


def test_a_bar_shows_the_same_estimate(capsys, monkeypatch):
    clock = Clock()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr("tqdm.std.time", clock)
    with titled("{step} 100%"), progress("student", 0, 100, "steps", clock) as advance:
        for _ in range(20):
            clock.now += 1
            advance(1)
    shown = capsys.readouterr().err
    assert "20/100 steps [00:20, 1.0 steps/s, about 80 s left]" in shown
    assert "student ({step} 100%)" in shown


def test_titles_name_the_passes_inside_them(capsys):
    with titled("student 2"), titled(""), titled("step 4"), progress("validation", 0, 2, "rows"):
        pass
    with progress("validation", 0, 2, "rows"):
        pass
    lines = capsys.readouterr().err.splitlines()
    assert lines == ["validation (student 2, step 4): 0/2 rows", "validation: 0/2 rows"]
