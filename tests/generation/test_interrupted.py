"""A signal during sampling saves the finished questions, and the same command finishes the job."""

import signal

import pytest

from semicot_jax.main import PREEMPTED, main
from semicot_jax.sampling.sampler import Sampler
from tests.outputs import chains, losses, results

FIELDS = {"train.steps": 4, "train.rounds": 2, "data.num_unlabeled": 10}
EVERY = "**/*.jsonl"


@pytest.mark.slow
def test_sigterm_after_the_first_question_of_every_phase(job, tmp_path, monkeypatch, capsys):
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    assert main(job(whole, FIELDS)) == 0
    sample, finished, seen = Sampler.sample, [], set()

    def signalled(sampler, request, questions, *more, **keywords):
        for each in sample(sampler, request, questions, *more, **keywords):
            finished.append(each)
            yield each
            # Each phase is stopped once. The folder that it samples into tells it from the others.
            if (phase := len(list(cut.glob("chains/**/recipe.json")))) not in seen:
                seen.add(phase)
                signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Sampler, "sample", signalled)
    phases = len(list(whole.glob("chains/**/recipe.json")))
    for phase in range(phases):
        assert main(job(cut, FIELDS)) == PREEMPTED
        assert len(chains(cut, EVERY)) == len(finished)
        assert phase or 0 < len(finished) < 10
    printed = capsys.readouterr().err
    for stopped in ("sampling unlabeled", "sampling few_shot", "sampling semicot-round2"):
        assert f"Stopped {stopped}, and saved its finished questions. The same" in printed
    assert "Stopped at step 2 of semicot, and saved." in printed  # during its validation
    assert main(job(cut, FIELDS)) == 0
    assert len(finished) == len(chains(whole, EVERY))
    assert chains(cut, EVERY) == chains(whole, EVERY)
    assert losses(cut) == pytest.approx(losses(whole))
    assert results(cut)["train"] == results(whole)["train"]
