import subprocess
import sys
from pathlib import Path

import pytest

BLOCKED = """
import ctypes, os, signal, threading
from semicot_jax.runtime import preemption

preemption.exit_on_sigterm(lambda: os._exit(75))
libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(128)
libc.pthread_mutex_lock(mutex)
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGTERM)).start()
libc.pthread_mutex_lock(mutex)  # as in a wait for a dead host, Python never gets control again
"""


@pytest.mark.slow
def test_sigterm_ends_a_process_that_is_blocked_in_a_library():
    command = [sys.executable, "-c", BLOCKED]
    assert subprocess.run(command, cwd=Path(__file__).parents[2], timeout=300).returncode == 75
