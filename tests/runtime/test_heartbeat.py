"""The interval is short here, and a step blocks until it has been reported."""

import importlib.util
import queue
import threading

import jax
import pytest
from etils import epath
from jax._src import compiler

from semicot_jax.data.formats import chains_file
from semicot_jax.runtime import heartbeat
from semicot_jax.runtime.progress import progress
from semicot_jax.workdir import lock
from tests.selecting import line, select


@pytest.fixture
def await_line(monkeypatch):
    """A function that blocks until a new line with the given words is printed."""
    lines, write = queue.SimpleQueue(), heartbeat.write
    monkeypatch.setattr(heartbeat, "SILENCE_SECONDS", 0.02)
    monkeypatch.setattr(heartbeat, "write", lambda text: (write(text), lines.put(text)))

    def await_line(words):
        while not lines.empty():
            lines.get()
        assert any(words in lines.get(timeout=60) for _ in range(1000))

    return await_line


def test_every_phase_belongs_to_a_module_that_exists():
    assert [name for name in heartbeat.PHASES if not importlib.util.find_spec(name)] == []


def test_the_command_line_reports_a_slow_file(await_line, monkeypatch, tmp_path, capsys):
    parse = chains_file.parse_lines

    def slow(*args, **kwargs):
        await_line("reading the data")
        return parse(*args, **kwargs)

    monkeypatch.setattr(chains_file, "parse_lines", slow)
    assert select(tmp_path, [line(1, 1)]) == 0
    assert " s: reading the data\n" in capsys.readouterr().err


def test_a_compilation_is_named_with_the_count_of_the_work_in_hand(await_line, monkeypatch):
    build = compiler.backend_compile_and_load

    def slow(*args, **kwargs):
        await_line("compiling (student: 3/8 steps)")
        return build(*args, **kwargs)

    monkeypatch.setattr(compiler, "backend_compile_and_load", slow)
    with heartbeat.running():
        with progress("student", 2, 8, "steps") as advance:
            advance(1)
            jax.jit(lambda x: x + 1)(1)
        await_line("s: working")
    assert heartbeat.log.count is None


def test_waiting_for_a_lock_is_named(await_line, tmp_path):
    def wait():
        with heartbeat.running(), lock.await_turn(epath.Path(tmp_path)):
            pass

    with lock.hold(epath.Path(tmp_path)):
        (waiting := threading.Thread(target=wait)).start()
        await_line("waiting for a lock")
    waiting.join()


def test_a_run_that_is_not_silent_for_long_prints_nothing_more(capsys):
    with heartbeat.running():
        heartbeat.write("Loading")
    assert capsys.readouterr().err == "Loading\n"
