import itertools
import os
import subprocess
import sys
import types

import pytest

from semicot_jax.runtime import workers


@pytest.fixture
def notebook(monkeypatch):
    """Simulates a notebook on two cores. It has no main script, so workers may be started."""
    monkeypatch.setattr(workers, "cores", lambda: 2)
    monkeypatch.setitem(sys.modules, "__main__", types.ModuleType("__main__"))


def test_results_keep_their_order_and_few_jobs_are_taken_ahead(notebook):
    jobs = itertools.count()
    results = workers.parallel_map(hex, jobs, local=3)
    assert list(itertools.islice(results, 20)) == [(n, hex(n)) for n in range(20)]
    results.close()
    assert next(jobs) <= 25


def test_only_later_jobs_run_in_other_processes(notebook):
    links = [link for _, link in workers.parallel_map(os.path.realpath, ["/proc/self"] * 3, 2)]
    own = os.path.realpath("/proc/self")
    assert [link == own for link in links] == [True, True, not os.path.exists(own)]


def test_a_users_unguarded_script_runs_once(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from semicot_jax.runtime import workers\n"
        "workers.cores = lambda: 2\n"
        "print(len(list(workers.parallel_map(hex, range(9), 2))))\n"
    )
    environment = os.environ | {"PYTHONPATH": os.getcwd()}
    assert (
        subprocess.check_output([sys.executable, tmp_path / "mine.py"], env=environment) == b"9\n"
    )
