import dataclasses

import jax
import numpy as np
import pytest
import torch
import transformers

from semicot_jax import settings
from semicot_jax.methods.method import Method
from semicot_jax.model.decoder import Decoder
from semicot_jax.model.loader import load_weights, tensor_name
from semicot_jax.model.pretrained import open_model
from semicot_jax.model.stacking import unstack_layers
from semicot_jax.runtime.mesh import BATCH, make_mesh, num_replicas, put
from semicot_jax.runtime.platforms import GPU
from semicot_jax.training import lora
from semicot_jax.training.batches import Mixture, common_prefix, pack
from semicot_jax.training.examples import Example
from semicot_jax.training.export import export_files
from semicot_jax.training.step import (
    loss_and_gradients,
    sampling_weights,
    start,
    train_step,
)
from tests import tiny

RNG = np.random.default_rng(0)
# Unequal lengths, each ending in the token 0, which is both padding and end-of-text.
EXAMPLES = [
    Example((*RNG.integers(4, 360, length).tolist(), 0), prompt)
    for length, prompt in [
        (20, 5),
        (60, 50),
        (9, 1),
        (33, 10),
        (47, 3),
        (12, 11),
        (58, 2),
        (25, 20),
    ]
]
WEIGHTED = Mixture([[(example,)] for example in EXAMPLES], [], 1).batch(0, 8, 0.0, 0.0, (0,))


def begin(folder, mesh=None, dtype="float32", platform=None, **train):
    pretrained = open_model(str(folder))
    decoder = Decoder(pretrained.arch, mesh or tiny.one_device(), dtype, platform)
    fields = {"lora_rank": 0, "steps": 4, "learning_rate": 1e-2, **train}
    trainer = Method.resolve("semicot", settings.Train(**fields)).trainer(decoder)
    weights = load_weights(pretrained.folder, decoder, trainer.weight_dtype, for_training=True)
    return trainer, *start(trainer, weights, 0)


def run(trainer, frozen, states, steps=3):
    mesh, losses, (state,) = trainer.decoder.mesh, [], states
    [(batch, used)] = pack(WEIGHTED, [(num_replicas(mesh), 64)])
    for step in range(steps):
        scalars = put((np.int32(used), np.array([0, step], np.uint32)), mesh)
        state, metrics = train_step(
            trainer, frozen, state, put(batch, mesh, None, BATCH), *scalars, {}
        )
        losses.append(float(metrics["loss"]))
    return state, losses


def gradients(trainer, frozen, states, *lengths):
    packed = pack(WEIGHTED, [(1, length) for length in lengths])
    inputs = frozen, states[0].trained, {}, *packed[0], jax.random.key(0), packed[1:]
    compute = jax.jit(loss_and_gradients, static_argnums=0)
    return [used for _, used in packed], *compute(trainer, *inputs)


def by_name(tree, kinds):
    """Our weights or gradients in the names and layouts of transformers' parameters."""
    leaves = jax.tree.leaves_with_path(unstack_layers(tree, kinds))
    named = {tensor_name(path): np.asarray(array) for path, array in leaves}
    for name in [name for name in named if name.endswith("experts.up_proj.weight")]:
        stem = name.removesuffix("up_proj.weight")
        gate, up, down = (named.pop(f"{stem}{part}_proj.weight") for part in ("gate", "up", "down"))
        named |= {f"{stem}gate_up_proj": np.concatenate([gate, up], 1), f"{stem}down_proj": down}
    return named


BALANCED = {"router_aux_loss_coef": 0.5, "output_router_logits": True}


@pytest.mark.parametrize(
    ("family", "changes", "length"),
    [
        ("llama", {}, 384),  # three chunks, the last one empty
        ("gemma2", {}, 384),
        ("qwen3_moe", {"mlp_only_layers": [0], "norm_topk_prob": False, **BALANCED}, 128),
        ("qwen3_5", tiny.ONE_PERIOD, 128),  # three microbatches of packed examples
        ("qwen3_5_moe", tiny.ONE_PERIOD | BALANCED, 128),
    ],
)
def test_loss_and_gradients_match_transformers(family, changes, length, tmp_path):
    model = tiny.save(tmp_path, family, **changes)
    (tokens, inputs), labels = torch.zeros((2, 8, 64), dtype=torch.long), torch.full((8, 64), -100)
    for row, (example, prompt, *_) in enumerate(EXAMPLES):
        tokens[row, : len(example)], inputs[row, : len(example) - 1] = torch.tensor(example), 1
        labels[row, prompt : len(example)] = torch.tensor(example[prompt:])
    expected = model(tokens, attention_mask=inputs, labels=labels)
    expected.loss.backward()
    wanted = {name.removeprefix("model."): p.grad.numpy() for name, p in model.named_parameters()}

    _, losses, found = gradients(*begin(tmp_path, remat=family != "qwen3_5"), length)
    routers = {"router_loss": expected.aux_loss.item()} if "aux_loss" in expected else {}
    losses = jax.tree.map(float, losses)
    assert losses == pytest.approx({"loss": expected.loss.item(), **routers}, abs=1e-5)
    found = by_name(found, open_model(str(tmp_path)).arch.kinds)
    assert found.keys() == wanted.keys()
    for name, gradient in found.items():
        # With a recurrence, both sides are about 2e-5 of the largest entry from a float64 run.
        tolerance = 1e-4 * np.abs(wanted[name]).max() if "qwen3" in family else 1e-5
        np.testing.assert_allclose(gradient, wanted[name], atol=tolerance, err_msg=name)


def test_weight_decay_skips_norms_biases_and_decay_rates(tiny_llama):
    names = "A_log", "dt_bias", "norm", "out_proj"
    weights = {"layers": {"linear_attn": dict.fromkeys(names, 1.0)}}
    optimizer = begin(tiny_llama[0], weight_decay=0.1)[0].optimizer
    zeros = jax.tree.map(np.zeros_like, weights)
    updates = jax.jit(optimizer.update)(zeros, optimizer.init(weights), weights)[0]
    assert [name for name in names if updates["layers"]["linear_attn"][name]] == ["out_proj"]


def test_accumulated_microbatches_of_two_lengths_equal_one_batch(tiny_llama):
    one, whole, expected = gradients(*begin(tiny_llama[0], remat=False), 384)
    several, summed, found = gradients(*begin(tiny_llama[0]), 36, 64)
    assert (one, several) == ([1], [3, 3])
    assert float(summed["loss"]) == pytest.approx(float(whole["loss"]), abs=1e-5)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), found, expected)


@pytest.fixture(scope="module")
def one_device_losses(tiny_llama):
    return {rank: run(*begin(tiny_llama[0], lora_rank=rank))[1] for rank in (0, 4)}


@pytest.mark.parametrize(("model", "fsdp", "rank"), [(1, 1, 0), (1, 8, 0), (4, 2, 0), (2, 2, 4)])
def test_meshes_give_the_same_losses(tiny_llama, one_device_losses, model, fsdp, rank):
    state, losses = run(*begin(tiny_llama[0], make_mesh(model, fsdp), lora_rank=rank))
    assert losses == pytest.approx(one_device_losses[rank], abs=1e-4)
    assert losses[2] < losses[1] < losses[0]
    if not rank:
        for tree in (state.trained, state.optimizer[1][0].nu):
            matrix = tree["layers"]["mlp"]["up_proj"]["weight"]
            assert matrix.addressable_shards[0].data.size == matrix.size // (model * fsdp)


def test_bfloat16_compute_keeps_float32_master_weights(tiny_llama, one_device_losses):
    state, losses = run(*begin(tiny_llama[0], dtype="bfloat16", platform=GPU))
    assert {leaf.dtype.name for leaf in jax.tree.leaves(state.trained)} == {"float32"}
    assert losses == pytest.approx(one_device_losses[0], abs=0.1)
    assert losses != pytest.approx(one_device_losses[0], abs=1e-5)


@pytest.mark.parametrize("remat", [False, True])
def test_lora_on_bfloat16_weights_learns_as_on_float32(remat, tiny_llama, one_device_losses):
    trainer, frozen, states = begin(tiny_llama[0], dtype="bfloat16", lora_rank=4, remat=remat)
    assert frozen["layers"]["mlp"]["up_proj"]["weight"].dtype == "bfloat16"
    _, losses = run(trainer, frozen, states)
    assert losses == pytest.approx(one_device_losses[4], abs=0.05)
    assert losses != pytest.approx(one_device_losses[4], abs=1e-5)


@pytest.mark.parametrize("family", ["llama", "gemma2"])  # the second has a sliding window
def test_a_shared_prefix_saves_rows_and_changes_no_gradient(family, tmp_path):
    tiny.save(tmp_path, family)
    trainer, frozen, (state,) = begin(tmp_path)
    prefix = tuple(range(10, 50))
    examples = [Example(prefix + each.tokens, 40 + each.prompt_length) for each in EXAMPLES]
    groups = Mixture([[(example,)] for example in examples], [], 1).batch(0, 8, 0.0, 0.0, (0,))
    assert common_prefix(groups) == 40
    compute, found, used = jax.jit(loss_and_gradients, static_argnums=0), [], []
    for common in (0, 40):
        [packed] = pack(groups, [(1, 128)], common)
        found.append(compute(trainer, frozen, state.trained, {}, *packed, jax.random.key(0)))
        used.append(packed[1])
    assert used == [6, 4]
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), *found)


def test_no_prefix_is_shared_where_that_would_change_the_gradient(tiny_llama, tmp_path):
    assert begin(tiny_llama[0])[0].shares_tokens
    for fields in ({"dropout": 0.1}, {"loss": "adversarial"}, {"share_tokens": False}):
        assert not begin(tiny_llama[0], **fields)[0].shares_tokens
    tiny.save(tmp_path, "qwen3_5", **tiny.ONE_PERIOD)
    assert not begin(tmp_path)[0].shares_tokens


def test_dropout_changes_the_loss(tiny_llama, one_device_losses):
    _, (loss,) = run(*begin(tiny_llama[0], lora_rank=4, dropout=0.3), steps=1)
    assert abs(loss - one_device_losses[4][0]) > 1e-3


def test_the_learning_rate_warms_up_and_decays(tiny_llama):
    rates = begin(tiny_llama[0], steps=100, learning_rate=1.0)[0].learning_rate
    assert 0 < rates(0) < rates(5) < rates(10) == 1 > rates(50) > rates(99) > 0.1


@pytest.mark.parametrize(("family", "rank"), [("llama", 4), ("qwen2", 0), ("gemma3", 4)])
def test_the_export_loads_in_transformers_with_the_same_logits(family, rank, tmp_path):
    before = tiny.save(tmp_path / "base", family)
    trainer, frozen, state = begin(tmp_path / "base", make_mesh(2, 2), lora_rank=rank)
    state, _ = run(trainer, frozen, state)
    decoder = dataclasses.replace(trainer.decoder, mesh=make_mesh(2))
    weights = sampling_weights(trainer.decoder, frozen, state.trained, decoder.mesh)
    pretrained = open_model(str(tmp_path / "base"))
    shard_bytes = 10**9 if rank else 50_000
    for name, content in export_files(pretrained, decoder, weights, shard_bytes):
        (tmp_path / name).write_bytes(content)

    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, attn_implementation="eager")
    tokens = np.array([EXAMPLES[0].tokens] * 4)
    positions = np.broadcast_to(np.arange(tokens.shape[1]), tokens.shape)

    @jax.jit
    def unmerged(weights):
        x = trainer.decoder.embed(weights, tokens)
        return decoder.logits(
            weights, trainer.decoder.run_packed(weights, x, positions, 0 * tokens)
        )

    ours = unmerged(lora.attach(frozen, state.trained))
    np.testing.assert_allclose(model(torch.tensor(tokens)).logits.detach(), ours, atol=1e-4)
    assert np.abs(before(torch.tensor(tokens)).logits.detach().numpy() - ours).max() > 0.1
    assert transformers.AutoTokenizer.from_pretrained(tmp_path).chat_template == tiny.TEMPLATE
    assert 3 in model.generation_config.eos_token_id
