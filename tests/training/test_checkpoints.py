"""A damaged checkpoint is never restored as anything but what was saved."""

import contextlib
import shutil

import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import pytest
from etils import epath

from semicot_jax.errors import Damaged
from semicot_jax.training.checkpoints import Checkpoints, Progress
from semicot_jax.training.step import State


def state(step):
    values = np.random.default_rng(step).random(5000, np.float32)
    return State({"w": jnp.array(values)}, jnp.full(1, step), {})


def opened(folder):
    return contextlib.closing(Checkpoints(epath.Path(folder), latest=2))


def restored_step(checkpoints, step=None):
    (found,), progress = checkpoints.restore([state(0)], step)
    np.testing.assert_array_equal(found.trained["w"], state(progress.step).trained["w"])
    return progress.step


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    with opened(folder := tmp_path_factory.mktemp("sound")) as checkpoints:
        for step in (2, 4):
            checkpoints.save([state(step)], Progress(step))
    return folder


@pytest.fixture
def folder(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "copy")


def files_of(folder):
    """From the smallest to the largest, which holds the weights."""
    return sorted((p for p in folder.rglob("*") if p.is_file()), key=lambda p: p.stat().st_size)


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0x10
    path.write_bytes(data)


def delete(path):
    path.unlink()


@pytest.mark.parametrize("damage", [truncate, flip, delete])
def test_damaged_weights_fall_back_and_their_step_is_saved_again(folder, damage, capsys):
    damage(files_of(folder / "4")[-1])
    with opened(folder) as checkpoints:
        assert restored_step(checkpoints) == 2
        assert f"{folder / '4'} is damaged. Resuming from step 2." in capsys.readouterr().err
        checkpoints.save([state(4)], Progress(4))
        checkpoints.wait()
        assert restored_step(checkpoints) == 4


@pytest.mark.parametrize("damage", [truncate, delete])
def test_damage_to_any_other_file_falls_back_or_does_not_matter(sound, tmp_path, damage):
    for number, path in enumerate(p for p in files_of(sound / "4") if p.stat().st_size):
        folder = shutil.copytree(sound, tmp_path / str(number))
        damage(folder / path.relative_to(sound))
        with opened(folder) as checkpoints:
            assert restored_step(checkpoints) in (2, 4)


def test_with_none_left_it_says_how_to_recover_and_deletes_nothing(folder):
    for path in files_of(folder):
        truncate(path)
    with opened(folder) as checkpoints, pytest.raises(Damaged, match=r"Every .* delete it to"):
        restored_step(checkpoints)
    assert sorted(path.name for path in folder.iterdir()) == ["2", "4"]


def test_no_other_step_stands_in_for_the_one_that_was_asked_for(folder):
    truncate(files_of(folder / "4")[-1])
    with opened(folder) as checkpoints, pytest.raises(Damaged, match="checkpoint of step 4"):
        restored_step(checkpoints, 4)


def test_a_lack_of_memory_is_not_taken_for_damage(folder, monkeypatch):
    def exhausted(*args, **kwargs):
        raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory")

    monkeypatch.setattr(ocp.StandardCheckpointHandler, "restore", exhausted)
    with opened(folder) as checkpoints, pytest.raises(RuntimeError):
        restored_step(checkpoints)
    assert (folder / "4").exists()
