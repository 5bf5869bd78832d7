from semicot_jax.workdir.replaced import set_aside_export
from semicot_jax.workdir.workdir import Workdir


def test_only_the_latest_keeps_its_weights_and_no_other_file_is_deleted(tmp_path):
    workdir = Workdir.at(str(tmp_path))
    for number, seed in enumerate([0, 1, 0]):
        workdir.write_json("config.json", {"seed": seed})
        workdir.write("export/model.safetensors", f"student {number}")
        workdir.write(f"export/notes-{number}.md", "the user's")
        set_aside_export(workdir)
    assert not (tmp_path / "export").exists()
    assert [path.read_text() for path in tmp_path.rglob("*.safetensors")] == ["student 2"]
    assert len(list(tmp_path.glob("replaced/*/export/notes-*"))) == 3
