import contextlib
import sys
import threading
import uuid

import pytest

from semicot_jax.errors import Damaged, UserError
from semicot_jax.main import USER_ERROR, main
from semicot_jax.records import Chain, Question, Sampled
from semicot_jax.runtime import buckets
from semicot_jax.settings import Settings
from semicot_jax.workdir import files, lock
from semicot_jax.workdir.chain_store import ChainStore
from semicot_jax.workdir.previous import restored_on_error, set_aside_results
from semicot_jax.workdir.replaced import EarlierRun, set_aside_export
from semicot_jax.workdir.workdir import Workdir

ANOTHER_HOST = """
from etils import epath
from semicot_jax.workdir.chain_store import ChainStore
from semicot_jax.records import Chain, Question, Sampled

store = ChainStore.open(epath.Path("gs://bucket/run"), None, {"seed": 0}, 1)
store.write([Sampled(Question("b", "Why?"), (Chain("theirs"),))])
"""


def test_a_shard_from_another_process_is_seen(bucket, python):
    questions = [Question("a", "How?"), Question("b", "Why?")]
    store = ChainStore.open(bucket / "run", None, {"seed": 0}, 1)

    def stored():
        index = store.index(questions, lambda sampled: sampled)
        return [sampled.chains for sampled in store.read(questions, index)]

    assert stored() == [(), ()]
    store.write_key()
    store.write([Sampled(questions[0], (Chain("½ ours"),))])
    assert stored() == [(Chain("½ ours"),), ()]
    python("-c", ANOTHER_HOST)
    assert stored() == [(Chain("½ ours"),), (Chain("theirs"),)]


def test_a_file_is_replaced_whole_or_not_at_all(server, bucket):
    def stored():
        return {name: entry.data for name, entry in server.objects.items()}

    server.put("run/file", b"old")
    with pytest.raises(KeyboardInterrupt), files.atomic(bucket / "run/file") as file:
        file.write("half")
        raise KeyboardInterrupt
    assert stored() == {"run/file": b"old"}
    with files.atomic(bucket / "run/file") as file:
        file.write("½\n")
    assert stored() == {"run/file": "½\n".encode()}


def test_an_empty_file_and_one_of_several_upload_blocks(server, bucket):
    for content in (b"", bytes(range(251)) * 50_000):
        with files.atomic(bucket / "file", "wb") as file:
            file.write(content)
        assert server.objects["file"].data == content


def test_a_prefix_is_a_workdir_unless_it_holds_someones_files(server, bucket):
    server.put("run-2/results.json", b"{}")
    server.put("theirs/export/notes.txt", b"")
    with Workdir(bucket / "run").claim(Settings()):
        assert "run/config.json" in server.objects
    with pytest.raises(UserError, match="export that no run wrote"):
        Workdir(bucket / "theirs").claim(Settings()).__enter__()
    with pytest.raises(UserError, match="is a file"):
        Workdir(bucket / "run-2/results.json").claim(Settings()).__enter__()


def test_a_lease_that_another_host_renews_refuses_and_a_dead_one_does_not(server, bucket):
    path = bucket / "run/.lock"
    server.put("run/config.json", b"{}")
    assert len(list(path.parent.iterdir())) == 1  # a listing from before the other host came

    def renew(method, name, query):  # at the worst time: between the parts of one read
        if name == "run/.lock" and method == "GET":
            server.put(name, uuid.uuid4().hex.encode())

    server.put("run/.lock", uuid.uuid4().hex.encode())
    server.before = renew
    with pytest.raises(UserError, match="Another run"):
        lock.lease(path, beat=0.01).__enter__()
    assert not server.written

    server.before = lambda *request: None
    dead = server.objects["run/.lock"].data
    with lock.lease(path, beat=0.01):
        assert server.objects["run/.lock"].data != dead
    assert "run/.lock" not in server.objects


@pytest.mark.parametrize("method", ["GET", "POST", "DELETE"])
def test_an_owner_that_stalls_before_any_request_leaves_its_successor_alone(server, bucket, method):
    path, taken, requests = bucket / "run/.lock", threading.Event(), threading.Semaphore(0)

    def take_over(asked, name, query):
        if name == "run/.lock":
            if asked == method and not taken.is_set():
                server.put(name, b"successor 0")
                taken.set()
            if taken.is_set():
                requests.release()

    with lock.lease(path, beat=0.01):
        files.write_json(bucket / "run/results.json", "first")
        server.before = take_over
        if method != "DELETE":
            assert all(requests.acquire(timeout=60) for _ in range(12))  # several more beats
            with pytest.raises(UserError, match="lost its lock"):
                files.write_json(bucket / "run/results.json", "stale")
    assert taken.is_set()
    assert {name: entry.data for name, entry in server.objects.items()} == {
        "run/.lock": b"successor 0",
        "run/results.json": b'"first"\n',
    }


def test_of_two_runs_that_start_together_one_is_refused(server, bucket):
    def come_first(method, name, query):
        if method == "POST":
            server.put("run/.lock", b"other 0")

    server.before = come_first
    with pytest.raises(UserError, match="Another run"):
        lock.lease(bucket / "run/.lock", beat=0.01).__enter__()
    assert server.objects["run/.lock"].data == b"other 0"


@pytest.mark.parametrize("leader", [True, False])
def test_no_host_changes_a_workdir_that_a_successor_has_had(server, bucket, monkeypatch, leader):
    workdir = Workdir(bucket / "run")
    store = ChainStore.open(workdir.path, None, {"seed": 0}, 1)
    changes = [lambda: store.write([Sampled(Question("a", "How?"), (Chain("stale"),))])]
    with contextlib.ExitStack() as stack:
        if leader:
            stack.enter_context(lock.hold(workdir.path))
            changes.append(lambda: workdir.remove("results.json"))
        else:
            server.put("run/.lock", b"leader 0")
            monkeypatch.setattr(lock.hosts, "is_leader", lambda: False)
        stack.enter_context(lock.follow(workdir.path))
        store.write_key()
        server.put("run/results.json", b"{}")
        del server.objects["run/.lock"]  # the successor has come and gone
        for change in changes:
            with pytest.raises(UserError, match="lost its lock"):
                change()
    assert sorted(server.objects) == ["run/chains/recipe.json", "run/results.json"]


def test_outputs_that_were_set_aside_come_back_after_damage(server, bucket):
    workdir = Workdir(bucket / "run")
    for name in ("config.json", "results.json", "selected.jsonl", "export/config.json"):
        server.put(f"run/{name}", b'{"train": "earlier"}')
    before = {name: entry.data for name, entry in server.objects.items()}
    with pytest.raises(Damaged), restored_on_error(workdir):
        set_aside_export(workdir, EarlierRun.read(workdir))
        set_aside_results(workdir)
        assert "run/results.json" not in server.objects
        for name in ("config.json", "selected.jsonl", "export/config.json", "export/other"):
            workdir.write(name, "later")
        raise Damaged
    assert {name: entry.data for name, entry in server.objects.items()} == before


@pytest.mark.parametrize("flag", ["--workdir", "--config.compilation_cache"])
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("gs://absent/run", "no bucket 'absent'"),
        ("gs://private/run", "account's access"),
        ("gs://", "names no bucket"),
    ],
)
def test_an_unusable_bucket_is_one_line(server, tmp_path, capsys, flag, name, words):
    flags = {"--workdir": tmp_path, "--config.compilation_cache": "", flag: name}
    flags |= {"--config": "select", "--config.data.chains": tmp_path / "chains.jsonl"}
    assert main([f"{flag}={value}" for flag, value in flags.items()]) == USER_ERROR
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line


def test_a_missing_gcsfs_names_the_extra(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    monkeypatch.setitem(sys.modules, "gcsfs.retry", None)
    with pytest.raises(UserError, match="`gcs` extra"):
        buckets.connect("gs://bucket/run")
