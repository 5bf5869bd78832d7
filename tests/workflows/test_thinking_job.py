"""A job that trains a thinking student on the chains of other reasoning models."""

import json
import shutil

import transformers

import semicot_jax
from tests.model.thinkers import THINKERS

CHAINS = (
    "So 1 + 2 = 3.\n</think>\n\nThe answer is 3.",
    "analysisAdd them.assistantfinalThe answer is 3.",
)


def test_imported_thoughts_reach_the_selected_chains_and_the_export(tiny_llama, tmp_path):
    shutil.copytree(tiny_llama[0], model := tmp_path / "model")
    (model / "chat_template.jinja").write_text(THINKERS["qwen3"][1])
    rows = [{"question": f"What is {n} - {n - 3}?", "chains": CHAINS} for n in range(4, 8)]
    (chains := tmp_path / "chains.jsonl").write_text("\n".join(map(json.dumps, rows)))
    fields = {
        "compilation_cache": "",
        "model.name": str(model),
        "data.chains": str(chains),
        "train.steps": 1,
        "train.batch_size": 4,
    }
    results = semicot_jax.run("custom", workdir := tmp_path / "run", fields)

    assert results["train"]["unlabeled_used"] == 1
    assert any("is left off" in sentence for sentence in results["left_out"])
    kept = [
        json.loads(row)["chain"] for row in (workdir / "selected.jsonl").read_text().splitlines()
    ]
    assert [(text.rfind("<think>"), text.count("</think>")) for text in kept] == [(0, 1)] * 8
    record = json.loads((workdir / "export/semicot_prompt.json").read_text())
    served = transformers.AutoTokenizer.from_pretrained(workdir / "export").apply_chat_template(
        record["messages"], tokenize=False, add_generation_prompt=True
    )
    assert (record["fields"]["model.thinking"], record["text"]) == ("off", served)
    assert served.endswith("<think>\n\n</think>\n\n")
