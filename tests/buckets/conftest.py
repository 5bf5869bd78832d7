"""An empty bucket on loopback, at which every client of this process and its children points."""

import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import fsspec
import pytest
from etils import epath

from semicot_jax.runtime import buckets
from tests.buckets.server import BUCKET, Server


@pytest.fixture
def server(monkeypatch, tmp_path):
    with Server() as server:
        environment = {
            "STORAGE_EMULATOR_HOST": server.url,
            "FSSPEC_GCS_TOKEN": "anon",
            "GCSFS_NO_TELEMETRY": "true",  # it would ask the metadata server where it runs
            "EPATH_USE_TF": "false",  # TensorFlow's client has no setting for its address
            "TENSORSTORE_GCS_HTTP_URL": server.url,
            "TENSORSTORE_GCS_BACKEND": "gcs",
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",  # tensorstore then seeks no credentials
            # Orbax asks for a bucket's layout through a gRPC client that ignores the emulator's
            # address. Without credentials it is never built, and the bucket counts as flat.
            "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "no-credentials.json"),
            "NO_GCE_CHECK": "true",
            "HF_HUB_OFFLINE": "1",
            "no_proxy": "127.0.0.1",
        }
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setitem(fsspec.config.conf, "gcs", {"token": "anon"})  # read at its import
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
    assert not server.unknown


@pytest.fixture
def bucket(server):
    buckets.connect(f"gs://{BUCKET}")
    return epath.Path(f"gs://{BUCKET}")


@pytest.fixture
def python(server):
    """Runs Python in a process per host, and all must succeed. Only they use tensorstore."""

    def run(*arguments, hosts=1):
        shared = {**os.environ, "JAX_NUM_CPU_DEVICES": "1"}
        if hosts > 1:
            with socket.create_server(("127.0.0.1", 0)) as free:
                shared["SEMICOT_COORDINATOR"] = f"127.0.0.1:{free.getsockname()[1]}"
            shared["SEMICOT_NUM_PROCESSES"] = str(hosts)
        processes = [
            subprocess.Popen(
                [sys.executable, *arguments],
                cwd=Path(__file__).parents[2],
                env={**shared, "SEMICOT_PROCESS_ID": str(host)},
            )
            for host in range(hosts)
        ]
        try:
            assert [process.wait(timeout=600) for process in processes] == [0] * hosts
        finally:
            for process in processes:
                process.kill()

    return run


@pytest.fixture
def model(server, tiny_llama):
    """The name of a copy of the tiny Llama in the bucket."""
    for path in tiny_llama[0].iterdir():
        server.put(f"model/{path.name}", path.read_bytes())
    return f"gs://{BUCKET}/model"
