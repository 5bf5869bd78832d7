"""Stands in for semicot_jax.main: records how it was called, then does what FAKE_PLAN says.

The plan has one comma-separated step per start, each with one action per host, joined by `/`.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

world = Path(os.environ["FAKE_WORLD"])
host = int(os.environ.get("FAKE_WORKER", os.environ.get("SEMICOT_PROCESS_ID", 0)))
start = len(list(world.glob(f"job-*-{host}.json")))
steps = os.environ.get("FAKE_PLAN", "0").split(",")
actions = steps[min(start, len(steps) - 1)].split("/")
action = actions[host % len(actions)]


def save(*_):
    (world / f"saved-{host}").touch()
    os._exit(75)


signal.signal(signal.SIGTERM, signal.SIG_IGN if action == "stuck" else save)
signal.signal(signal.SIGINT, lambda *_: os._exit(130))
signal.signal(signal.SIGUSR2, lambda *_: os._exit(0))
signal.alarm(120)  # Keeps a failed test from leaving this process behind.
config = Path(sys.argv[1].removeprefix("--config=").partition(":")[0])
record = {
    "argv": sys.argv[1:],
    "env": dict(os.environ),
    "config": config.read_text() if config.is_file() else None,
    "file": __file__,
    "pid": os.getpid(),
}
print(f"hello from host {host}", flush=True)
(world / f"partial-{host}").write_text(json.dumps(record))
(world / f"partial-{host}").rename(world / f"job-{start}-{host}.json")
# Like real hosts, TPU workers meet before any of them can fail.
while "FAKE_WORKER" in os.environ and not (world / f"job-{start}-{1 - host}.json").exists():
    time.sleep(0.01)
while action in ("wait", "stuck"):
    time.sleep(0.05)
sys.exit(int(action))
