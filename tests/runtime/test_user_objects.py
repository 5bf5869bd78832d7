"""The hash of a notebook's function changes with what it does, and with nothing else."""

import os
import subprocess
import sys

import pytest

from semicot_jax.runtime.user_objects import digest

CELL = """\
import functools, re, threading
WORDS, PATTERN, LOCK, UNUSED = {"a", "b", "c"}, re.compile("x+"), threading.Lock(), 1

class Limit:
    def __init__(self, most):
        self.most = most
    def allows(self, n):
        return n <= self.most

@functools.cache
def size(text):
    return size(text[1:]) + 1 if text else 0

def make(limit, least=2):
    def verify(text):
        with LOCK:
            return limit.allows(size(text)) and least and [w in WORDS for w in PATTERN.split(text)]
    return verify

verify = functools.partial(make(Limit(9)))
"""


def digest_of(source):
    variables = {"__name__": "__main__"}
    exec(source, variables)
    return digest(variables["verify"])


@pytest.mark.parametrize(
    "edit",
    [('"c"', '"d"'), ("x+", "x*"), ("<=", "<"), ("+ 1", "+ 2"), ("=2", "=3"), ("(9)", "(8)")],
    ids=str,
)
def test_an_edit_of_anything_that_a_function_uses_changes_it(edit):
    assert digest_of(CELL.replace(*edit)) != digest_of(CELL)


def test_it_is_the_same_in_another_process_and_after_an_unrelated_edit(tmp_path):
    printing = "from semicot_jax.runtime.user_objects import digest\nprint(digest(verify))"
    (script := tmp_path / "script.py").write_text(f"\n\n{CELL.replace('), 1', '), 2')}{printing}")
    environment = os.environ | {"PYTHONPATH": os.getcwd(), "PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, script], env=environment, text=True)
    assert printed.strip() == digest_of(CELL)
