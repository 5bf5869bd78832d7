import pytest

from semicot_jax.errors import UserError
from semicot_jax.workdir.previous import restored_on_error, set_aside_results
from semicot_jax.workdir.replaced import EarlierRun, set_aside_export
from semicot_jax.workdir.workdir import Workdir


def run(folder, number, error=None):
    """Does to the files what a job does that trains the student `number`, or none for 0."""
    workdir = Workdir.at(str(folder))
    with restored_on_error(workdir):
        earlier = EarlierRun.read(workdir)
        set_aside_results(workdir)
        workdir.write_json("config.json", {"seed": number % 2})
        set_aside_export(workdir, earlier)
        if number:
            workdir.write("export/model.safetensors", f"student {number}")
            workdir.write(f"export/notes-{number}.md", "the user's")
        if error:
            raise error
        workdir.write_json("results.json", {"train": number})


def contents(folder, pattern):
    return {path: path.read_text() for path in folder.rglob(pattern) if path.is_file()}


def test_only_the_latest_keeps_its_weights_and_no_other_file_is_deleted(tmp_path):
    for number in (1, 2, 3, 0):
        run(tmp_path, number)
    assert not (tmp_path / "export").exists()
    ((weights, student),) = contents(tmp_path, "*.safetensors").items()
    assert student == "student 3"
    assert Workdir.at(str(weights.parents[1])).read_json("results.json") == {"train": 3}
    assert len(list(tmp_path.glob("replaced/*/export/notes-*"))) == 3


@pytest.mark.parametrize("last", [2, 0])
def test_a_run_that_fails_leaves_the_files_as_they_were(tmp_path, last):
    run(tmp_path, 1)
    run(tmp_path, last)
    before = contents(tmp_path, "*")
    with pytest.raises(UserError):
        run(tmp_path, 3, UserError())
    assert contents(tmp_path, "*") == before


def test_unfinished_runs_cost_the_last_finished_one_nothing(tmp_path):
    run(tmp_path, 1)
    for number in (2, 3):
        with pytest.raises(KeyboardInterrupt):
            run(tmp_path, number, KeyboardInterrupt())
    run(tmp_path, 4)
    assert sorted(contents(tmp_path, "*.safetensors").values()) == ["student 1", "student 4"]
