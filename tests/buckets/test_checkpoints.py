"""Orbax in a bucket, where a checkpoint is not renamed into place but marked as whole."""

import pytest

pytestmark = pytest.mark.slow

TRAIN = """
import sys
import jax.numpy as jnp
from etils import epath
from semicot_jax.runtime import buckets
from semicot_jax.training.checkpoints import Checkpoints, Progress
from semicot_jax.training.step import State

start, *steps = map(int, sys.argv[1:])
buckets.connect("gs://bucket/saved")
saved = Checkpoints(epath.Path("gs://bucket/saved"), latest=2)
(state,), progress = saved.restore([State({"w": jnp.zeros(3)}, jnp.ones(1), {})])
assert (progress.step, state.trained["w"].tolist()) == (start, [start] * 3)
for step in steps:
    state = state._replace(trained={"w": jnp.full(3, float(step))})
    saved.save([state], Progress(step, best_step=1))
saved.close()
"""


def steps(server):
    return {int(name.split("/")[1]) for name in server.under("saved/")}


def test_old_checkpoints_go_and_a_half_written_one_is_passed_over(server, python):
    python("-c", TRAIN, "0", "1", "2", "3", "5")
    assert steps(server) == {1, 3, 5}
    del server.objects["saved/5/commit_success.txt"]
    python("-c", TRAIN, "3", "4")
    assert steps(server) == {1, 3, 4}


def test_a_run_that_died_in_its_first_checkpoint_starts_anew(server, python):
    server.put("saved/2/state/_METADATA", b"{")
    python("-c", TRAIN, "0", "2")
    assert "saved/2/commit_success.txt" in server.objects


HALVES = """
import jax
import numpy as np
from etils import epath
from semicot_jax.runtime import buckets, hosts
from semicot_jax.training.checkpoints import Checkpoints, Progress
from semicot_jax.training.step import State

hosts.join()
buckets.connect("gs://bucket/saved")
halves = jax.NamedSharding(jax.make_mesh((2,), ("hosts",)), jax.P("hosts"))

def state(step):
    values = np.random.default_rng(step).random(10_000, np.float32)
    return State({"w": jax.make_array_from_callback((10_000,), halves, values.__getitem__)}, (), {})

folder = epath.Path("gs://bucket/saved")
saved = Checkpoints(folder, latest=2)
for step in (1, 2):
    saved.save([state(step)], Progress(step))
saved.wait()
if hosts.is_leader():
    path = max((folder / "2/state/ocdbt.process_1/d").iterdir(), key=lambda p: p.stat().length)
    path.write_bytes(path.read_bytes()[:100])
hosts.barrier("damaged")
assert saved.restore([state(0)])[1].step == 1
saved.save([state(2)], Progress(2))
saved.wait()
assert saved.restore([state(0)])[1].step == 2
saved.close()
"""


def test_both_hosts_fall_back_when_only_one_finds_its_half_damaged(python):
    python("-c", HALVES, hosts=2)
