XPK = ("xpk", "--name=run", "--cluster=c", "--project=p", "--zone=z", "--tpu-type=v6e-16")
XPK += ("--image=repository/semicot",)


def test_the_submitted_image_is_the_one_built_and_pushed(world):
    world.run(*XPK)
    build, push, create = world.calls()
    assert push[-1].startswith("repository/semicot:run-")
    assert f"--tag={push[-1]}" in build and f"--docker-image={push[-1]}" in create


def test_the_job_is_the_process_that_xpk_signals(world):
    world.run(*XPK)
    assert world.jobs()[0]["pid"] == int((world.root / "subshell").read_text())


def test_the_image_holds_no_hidden_files_or_data(world):
    for name in (".env", "semicot_jax/.env", "questions.jsonl"):
        (world.checkout / name).touch()
    job = ("--config=configs/shipped.py", "--workdir=gs://b", "--config.data.test=questions.jsonl")
    _, output = world.run(*XPK, job=job)
    names = {file.name for file in (world.root / "image").rglob("*")}
    assert "main.py" in names and not names & {".env", "questions.jsonl"}
    assert "questions.jsonl names a local path" in output
    assert world.jobs()[0]["argv"][0].endswith("/image/source/configs/shipped.py")


def test_a_failed_push_submits_nothing(world):
    world.fail("push", 1)
    assert world.run(*XPK)[0] == 2
    assert world.calls("xpk") == []
