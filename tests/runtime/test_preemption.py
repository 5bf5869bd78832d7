import subprocess
import sys
from pathlib import Path

BLOCKED = """
import ctypes, os, signal, threading
from semicot_jax.runtime import sigterm

sigterm.exit_on_sigterm(lambda: os._exit(75))
libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(128)
libc.pthread_mutex_lock(mutex)
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGTERM)).start()
libc.pthread_mutex_lock(mutex)  # as in a wait for a dead host, Python never gets control again
"""


def test_sigterm_ends_a_process_that_is_blocked_in_a_library():
    command = [sys.executable, "-c", BLOCKED]
    assert subprocess.run(command, cwd=Path(__file__).parents[2], timeout=300).returncode == 75


def test_sigterm_is_handled_before_the_config_and_jax_are_loaded(tmp_path):
    (tmp_path / "config.py").write_text("import signal\nsignal.raise_signal(signal.SIGTERM)\n")
    flags = f"--config={tmp_path / 'config.py'}", f"--workdir={tmp_path / 'run'}"
    command = [sys.executable, "-m", "semicot_jax.main", *flags]
    assert subprocess.run(command, cwd=Path(__file__).parents[2], timeout=300).returncode == 75
