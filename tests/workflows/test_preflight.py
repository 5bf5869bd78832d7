"""The checks of a slice, and sampling with `mesh.lockstep`."""

import dataclasses
import os
import socket
import subprocess
import sys

import pytest

from semicot_jax.benchmark import mesh_checks
from semicot_jax.benchmark.builtin_models import SMALL, architecture
from semicot_jax.config import load_settings
from semicot_jax.errors import UserError
from semicot_jax.main import main
from semicot_jax.model.decoder import Decoder
from semicot_jax.records import Chain, Sampled
from semicot_jax.sampling.sampler import Sampler
from semicot_jax.settings import Mesh
from semicot_jax.workdir.workdir import Workdir
from semicot_jax.workflows import preflight
from tests import tiny
from tests.outputs import chains, results
from tests.workflows.test_processes import ROOT, finish


def run_preflight(model, workdir):
    settings = load_settings("custom", {"model.name": model, "mesh.model": 4})
    return preflight.run(settings, Workdir.at(str(workdir)))["preflight"]


@pytest.mark.slow
def test_preflight_passes_here(tiny_llama, tmp_path):
    found = run_preflight(tiny_llama[0], tmp_path)
    assert list(found) == ["collectives", "storage", "sharded logits", "sampling mesh"]
    assert found["sampling mesh"].startswith("4 of 4 chains sampled on 8 devices")


def test_preflight_fails_on_wrong_logits(tmp_path, monkeypatch):
    logits = Decoder.logits

    def faulty(self, *arguments):
        return logits(self, *arguments) + 0.01 * self.mesh.size

    monkeypatch.setattr(Decoder, "logits", faulty)
    # No other test has this architecture, so its programs are traced anew and never reused.
    tiny.config("llama", rms_norm_eps=3e-4).save_pretrained(tmp_path / "other")
    with pytest.raises(UserError, match="sharded logits differ"):
        run_preflight(tmp_path / "other", tmp_path)


@pytest.mark.parametrize("fault", [{"text": "other"}, {"logprobs": (-1.0, -2.01)}])
def test_one_changed_chain_is_counted_and_two_fail(fault, monkeypatch):
    sound = Chain("chain", "length", (-1.0, -2.0))

    def check(spoiled):
        def sample(self, request, questions):
            for number, question in enumerate(questions):
                wrong = self.decoder.mesh.size > 1 and number < spoiled
                yield Sampled(question, (dataclasses.replace(sound, **fault) if wrong else sound,))

        monkeypatch.setattr(Sampler, "sample", sample)
        return mesh_checks.check_sampling(architecture(SMALL), Mesh())

    assert check(spoiled=1).startswith("7 of 8 chains")
    with pytest.raises(UserError, match="did not give one device's chains"):
        check(spoiled=2)


# Both cases share one pair of processes, since starting them takes as long as the work.
HOST = """
import sys
from semicot_jax.runtime import hosts
hosts.join()
import jax
from semicot_jax.config import load
from semicot_jax.main import parse_flags
from semicot_jax.sampling.sampler import Sampler
from semicot_jax.workflows.run import run

sample, phase = Sampler.sample, "apart"

def noted(self, request, questions, *begun, **keywords):
    shape = self.plan(request, questions)[1] if questions else None
    work = (phase, self.decoder.mesh.size, request.sampling.max_new_tokens, shape)
    print("host", jax.process_index(), "samples", *work, flush=True)
    return sample(self, request, questions, *begun, **keywords)

Sampler.sample = noted
values, fields = parse_flags(sys.argv[1:])
run(load("custom", fields | {"workflow": "preflight"}), values.workdir + "/apart")
phase = "lockstep"
run(load("custom", fields | {"mesh.lockstep": True}), values.workdir + "/lockstep")
"""


@pytest.mark.slow
def test_two_hosts_pass_preflight_apart_and_sample_one_hosts_chains_in_lockstep(job, tmp_path):
    fields = {"train.steps": 2, "train.rounds": 2, "data.num_validation": 0}
    fields |= {"data.num_test": 0, "demonstrations.strategy": "lowest_entropy"}
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    shared = {"SEMICOT_COORDINATOR": address, "SEMICOT_NUM_PROCESSES": "2"}
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", HOST, *job(tmp_path, fields)],
            cwd=ROOT,
            env=os.environ | shared | {"SEMICOT_PROCESS_ID": host, "JAX_NUM_CPU_DEVICES": "2"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for host in "01"
    ]
    statuses, output = finish(*processes)
    assert statuses == [0, 0]

    def work(host, phase):
        start = f"host {host} samples {phase} "
        lines = (line for line in output.splitlines() if line.startswith(start))
        return [line.removeprefix(start).split(" ", 2) for line in lines]

    (devices, steps, shape), (_, other_steps, other_shape) = (work(h, "apart")[0] for h in "01")
    assert (devices, steps != other_steps, shape != other_shape) == ("2", True, True)
    assert output.index("mesh.lockstep=true") < output.index("host 0 samples apart")
    found = results(tmp_path / "apart")["preflight"]["sampling mesh"]
    assert found.startswith("10 of 10 chains sampled by 2 hosts apart")

    assert work(0, "lockstep") == work(1, "lockstep")
    assert {devices for devices, _, _ in work(0, "lockstep")} == {"4"}
    assert main(job(tmp_path / "alone", fields)) == 0
    lockstep, alone = tmp_path / "lockstep", tmp_path / "alone"
    for pattern in ("*.jsonl", "semicot-round2*/*.jsonl"):
        assert chains(lockstep, pattern) == chains(alone, pattern) != []
    assert results(lockstep)["cost"]["useful_tokens"] == results(alone)["cost"]["useful_tokens"]
    for stored in ("checkpoints/*", "chains/*-*"):  # their names hold their fingerprints
        names = [sorted(path.name for path in run.glob(stored)) for run in (lockstep, alone)]
        assert names[0] == names[1] != []
    recipes = [(run / "chains/recipe.json").read_text() for run in (lockstep, alone)]
    assert recipes[0] == recipes[1]
