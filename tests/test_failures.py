"""A fault around a model gives a short message, runs none of its code, and leaks nothing."""

import http.server
import json
import shutil
import threading

import huggingface_hub
import pytest

from semicot_jax.generation import local
from semicot_jax.main import main

TOKEN = "hf_" + "secret" * 6


@pytest.fixture
def fail(tmp_path, capsys, caplog, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)

    def fail(model, *fields):
        overrides = [
            f"--config.{field}" for field in (f"model.name={model}", "compilation_cache=", *fields)
        ]
        assert main(["--config=quickstart", f"--workdir={tmp_path / 'run'}", *overrides]) == 2
        printed = "".join(capsys.readouterr())
        stored = "".join(
            path.read_text() for path in (tmp_path / "run").rglob("*") if path.is_file()
        )
        assert TOKEN not in printed + caplog.text + stored
        assert len(printed.splitlines()) <= 3
        return printed

    return fail


@pytest.mark.parametrize(
    ("status", "code", "advice"),
    [
        (403, "GatedRepo", "it is gated"),
        (404, "RepoNotFound", "does not know it"),
        (None, "", "network"),
    ],
)
def test_the_hub_refuses_or_is_not_there(fail, monkeypatch, tmp_path, status, code, advice):
    sent = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            sent.append(self.headers["Authorization"])
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.send_header("X-Error-Message", f"refused {TOKEN}")
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        monkeypatch.setattr(
            huggingface_hub.constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}"
        )
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        if status:
            threading.Thread(target=server.handle_request, daemon=True).start()
        else:
            server.server_close()
        assert advice in fail("someone/model")
    assert sent == [f"Bearer {TOKEN}"] * bool(status)


def test_too_little_memory_or_a_mesh_that_does_not_fit(fail, tiny_llama, monkeypatch):
    assert "Choose one of [1, 2, 4]" in fail(tiny_llama[0], "mesh.model=8")
    monkeypatch.setattr(local, "free_bytes", lambda mesh: 1000)
    assert "Choose a smaller model.name" in fail(tiny_llama[0])


def test_neither_a_pickle_nor_a_models_own_code_is_run(fail, tiny_llama, tmp_path):
    folder, mark = shutil.copytree(tiny_llama[0], tmp_path / "model"), tmp_path / "ran"
    (folder / "model.safetensors").unlink()
    (folder / "pytorch_model.bin").write_bytes(f"cos\nmkdir\n(S'{mark}'\ntR.".encode())
    (folder / "own.py").write_text(f"import os; os.mkdir('{mark}')")
    path = folder / "tokenizer_config.json"
    own = {"auto_map": {"AutoTokenizer": ["own.Tokenizer", "own.Tokenizer"]}}
    path.write_text(json.dumps(json.loads(path.read_text()) | own))
    assert "safetensors files only" in fail(folder)
    assert not mark.exists()
