"""The preview against what real tiny jobs sample and train on."""

import json
import shutil

import numpy as np
import pytest

import semicot_jax
from semicot_jax.data.generated import generate
from semicot_jax.model.pretrained import open_model
from semicot_jax.model.sequences import COMMON
from semicot_jax.sampling import sampler
from semicot_jax.training import loop
from tests.conftest import write_questions

FULL = {
    "evaluation.arms": "zero_shot,self_consistency",
    "gate.target_precision": 0.5,
    "train.steps": 3,
    "train.rounds": 2,
    "train.controls": "supervised",
}


def run(job, folder, changes):
    return semicot_jax.run("custom", folder, job.defaults | changes)


def preview(job, folder, changes):
    return run(job, folder, changes | {"workflow": "preview"})["preview"]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def both(job, teacher, tmp_path_factory):
    """A preview, and then the job in the same workdir, with the tokens that it really used."""
    folder, decode = (
        tmp_path_factory.mktemp("both"),
        open_model(str(teacher)).tokenizer.inner.decode,
    )
    worked = [{"answer": "3", "chain": "It is 1 + 2."}] * 16
    labeled = write_questions(folder / "labeled.jsonl", generate(16, 1, "preview"), worked)
    changes = FULL | {"data.labeled": labeled}
    shown, asked, learned = preview(job, folder / "run", changes), set(), set()
    groups, pack = sampler.sequence_groups, loop.pack

    def noting_prompts(todo, encode, prefix, request, recurrent):
        for group in groups(todo, encode, prefix, request, recurrent):
            tokens = [*prefix[: group.segment.shared], *group.segment.tokens, group.last_token]
            asked.add((decode(tokens), len(tokens)))
            yield group

    def noting_batches(*arguments):
        [(batch, used)] = pack(*arguments)
        rows = (a.reshape(-1, a.shape[-1]) for a in (batch.tokens, batch.targets, batch.weights))
        for tokens, targets, weights, segments in zip(
            *rows, batch.segments.reshape(-1, batch.segments.shape[-1]), strict=True
        ):
            for own in (np.isin(segments, (n, COMMON)) for n in set(segments) - {0, COMMON}):
                masked = [tokens[own][0], *targets[own & (weights == 0)]]
                learned.add((decode(masked), decode(targets[own & (weights > 0)])))
        return [(batch, used)]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampler, "sequence_groups", noting_prompts)
        patch.setattr(loop, "pack", noting_batches)
        results = run(job, folder / "run", changes)
    return {
        "preview": shown,
        "results": results,
        "asked": asked,
        "learned": learned,
        "folder": folder / "run",
        "changes": changes,
    }


@pytest.mark.parametrize("name", ["pool", "zero_shot", "student"])
def test_a_prompt_is_one_that_the_job_prefilled(both, name):
    prompt = both["preview"]["prompts"][name]
    assert (prompt["text"], prompt["tokens"]) in both["asked"]


def test_the_example_has_the_mask_of_a_real_batch(both):
    example = both["preview"]["training_example"]
    assert (example["masked"]["text"], example["learned"]["text"]) in both["learned"]


def test_the_budget_is_the_cost_of_the_job(both):
    budget, results = both["preview"]["budget"], both["results"]
    total, cost, train = budget["total"], results["cost"], results["train"]
    assert [*budget["steps"]] == [
        *("calibration", "pool", "validation", "arms", "student", "later rounds", "controls")
    ]
    assert total["exact_chains"] and total["exact_prompts"]
    assert (total["chains"], total["prompt_tokens"]) == (cost["chains"], cost["prompt_tokens"])
    assert total["draws"] == len([*both["folder"].rglob("recipe.json")])
    assert cost["useful_tokens"] <= total["most_chain_tokens"]
    assert total["training_steps"] == train["steps"] + train["controls"]["supervised"]["steps"]
    assert both["preview"]["splits"]["calibration"] == results["gate"]["calibration"]["questions"]


def test_it_changes_no_file_of_a_finished_job(job, both):
    before = files(both["folder"])
    assert json.loads(before.pop(both["folder"] / "preview.json"))["preview"] == both["preview"]
    shown = preview(job, both["folder"], both["changes"])
    after = files(both["folder"])
    assert json.loads(after.pop(both["folder"] / "preview.json"))["preview"] == shown
    assert after == before


def test_a_sweep_counts_what_its_trials_share_once(job, tmp_path):
    grid = {
        "sweep.grid.gate.max_entropy": "0,0.9",
        "sweep.grid.sampling.num_chains": "2,4",
        "sweep.grid.data.num_unlabeled": "8,12",
    }
    fields = {name: job.defaults[name] for name in job.defaults if name != "sampling.num_chains"}
    budget = semicot_jax.run("custom", tmp_path, fields | grid | {"workflow": "preview"})
    budget, cost = (
        budget["preview"]["budget"],
        semicot_jax.run("custom", tmp_path, fields | grid)["cost"],
    )
    assert budget["trials"] == 8
    assert budget["total"]["draws"] == len([*tmp_path.rglob("recipe.json")]) == 2
    assert budget["total"]["chains"] == cost["chains"]
    assert budget["total"]["prompt_tokens"] == pytest.approx(cost["prompt_tokens"], rel=0.05)


def test_without_a_pool_it_previews_evaluate(job, tmp_path):
    changes = {"data.unlabeled": "", "evaluation.arms": "semicot_demos", "train.steps": 4}
    found = preview(job, tmp_path, changes)
    total, cost = found["budget"]["total"], run(job, tmp_path, changes | {"workflow": "evaluate"})
    assert total["chains"] == cost["cost"]["chains"] and not total["training_steps"]
    assert total["prompt_tokens"] == cost["cost"]["prompt_tokens"]
    assert [*found["prompts"]] == ["zero_shot", "follow_up"]


def test_chains_that_the_teacher_writes_are_marked_and_bounded(job, tmp_path):
    bare = [{"answer": "3"}] * 5
    labeled = write_questions(tmp_path / "labeled.jsonl", generate(5, 1, "bare"), bare)
    changes = {"data.labeled": labeled, "evaluation.arms": "semicot_demos"}
    before = preview(job, tmp_path / "run", changes)
    assert before["prompts"]["pool"]["text"].count("has yet to write]") == 2
    total, cost = before["budget"]["total"], run(job, tmp_path / "run", changes)["cost"]
    assert not (total["exact_chains"] or total["exact_prompts"] or total["expected_chain_tokens"])
    assert cost["chains"] <= total["chains"] and cost["prompt_tokens"] <= total["prompt_tokens"]

    # Afterwards, the workdir has the chains. The key of its pool holds the real prompt.
    prompt = preview(job, tmp_path / "run", changes)["prompts"]["pool"]
    stored = json.loads((tmp_path / "run/chains/recipe.json").read_text())["prompt"]
    assert prompt["text"].startswith(stored.partition("{question}")[0]) and not prompt["unwritten"]

    # So does a workdir from before there were pins.
    shutil.rmtree(tmp_path / "run/pinned")
    record = json.loads((path := tmp_path / "run/config.json").read_text())
    path.write_text(json.dumps({name: record[name] for name in record if name != "code"}))
    assert preview(job, tmp_path / "run", changes)["prompts"]["pool"] == prompt
    assert not (tmp_path / "run/pinned").exists()
