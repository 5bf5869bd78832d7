import pytest
from etils import epath

from semicot_jax.errors import UserError
from semicot_jax.workdir import lock


def test_a_folder_has_one_owner_at_a_time(tmp_path):
    with lock.hold(epath.Path(tmp_path)), pytest.raises(UserError, match="Another run"):
        lock.hold(epath.Path(tmp_path)).__enter__()
    with lock.hold(epath.Path(tmp_path)):
        assert (tmp_path / ".lock").exists()


def test_a_live_lease_refuses_and_a_dead_one_does_not(tmp_path):
    path = epath.Path(tmp_path / ".lock")
    with lock.lease(path, beat=0.05), pytest.raises(UserError, match="Another run"):
        lock.lease(path, beat=0.5).__enter__()
    assert not path.exists()
    path.write_text("a dead owner")
    with lock.lease(path, beat=0.01):
        assert path.read_text() != "a dead owner"
