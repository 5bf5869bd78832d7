"""The pod configs, with the shapes of their model and no weights."""

import dataclasses
import re

import jax
import pytest
import transformers
from etils import epath

from semicot_jax.config import load_settings
from semicot_jax.errors import UserError
from semicot_jax.main import main
from semicot_jax.model.architecture import from_config
from semicot_jax.model.decoder import Decoder
from semicot_jax.runtime import hosts
from semicot_jax.runtime.mesh import abstract_mesh, make_mesh
from semicot_jax.runtime.platforms import GPU, PLATFORMS
from semicot_jax.sampling.memory import batch_bytes, largest_shape
from semicot_jax.training.step import Trainer
from semicot_jax.workflows import plan, preflight
from semicot_jax.workflows.programs import demand, sampling_programs, training_program
from tests import tiny
from tests.workflows.outputs import results

QWEN_7B = transformers.Qwen2Config(
    vocab_size=152064,
    hidden_size=3584,
    intermediate_size=18944,
    num_hidden_layers=28,
    num_attention_heads=28,
    num_key_value_heads=4,
)
ARCH = from_config(QWEN_7B.to_dict())
PARAMETERS = 7_615_616_512
PODS = [("tpu_v6e_16", "tpu", 32e9), ("gpu_8", "cuda", 80e9)]
COLLECTIVE = re.compile(
    r"= (.*?) (?:all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter)(?:-start)?\("
)


def largest(decoder, settings):
    rows = settings.sampling.batch_size or decoder.platform.most_rows
    return largest_shape(decoder, demand(settings.sampling, settings.plan), rows)


def largest_programs(decoder, settings):
    return sampling_programs(decoder, largest(decoder, settings))


def test_the_planned_caches_are_those_that_decoding_takes():
    settings = load_settings("gpu_8")
    decoder = Decoder(ARCH, abstract_mesh(8, 4, 1), "bfloat16", GPU)
    held = largest_programs(decoder, settings)["decode"].arguments
    planned = batch_bytes(decoder, largest(decoder, settings))
    assert planned["prompt cache"] == plan.bytes_per_device([held["prefix"], held["questions"][0]])
    assert planned["completion cache"] == plan.bytes_per_device([held["newest"], held["chains"][0]])


@pytest.mark.parametrize(("name", "platform", "_"), PODS)
def test_the_steps_lower_for_the_platform(name, platform, _):
    settings = load_settings(name)
    tuning = PLATFORMS[settings.plan.platform]

    def decoder(fsdp):
        mesh = abstract_mesh(settings.plan.devices, settings.mesh.model, fsdp)
        return Decoder(ARCH, mesh, "bfloat16", tuning)

    programs = [*largest_programs(decoder(1), settings).values()]
    programs.append(training_program(Trainer(decoder(settings.mesh.fsdp), settings.train)))
    for program in programs:
        text = program.trace().lower(lowering_platforms=(platform,)).as_text()
        assert f"mhlo.num_partitions = {settings.plan.devices}" in text
        assert "18944x3584" in text


@pytest.mark.parametrize(("name", "_", "memory"), PODS)
def test_the_plan_fits_the_device(name, _, memory, tmp_path, capsys):
    QWEN_7B.save_pretrained(tmp_path / "model")
    fields = ["workflow=plan", f"model.name={tmp_path / 'model'}", "compilation_cache="]
    assert (
        main([f"--config={name}", f"--workdir={tmp_path}", *(f"--config.{f}" for f in fields)]) == 0
    )
    phases, settings = results(tmp_path)["plan"]["bytes_per_device"], load_settings(name)
    assert phases["sampling"]["weights"] == pytest.approx(
        2 * PARAMETERS / settings.mesh.model, 1e-3
    )
    state = phases["training"]["trained weights and Adam"]
    assert state == pytest.approx(12 * PARAMETERS / settings.plan.devices, 1e-3)
    assert max(phase["total"] for phase in phases.values()) < 0.75 * memory
    assert "GiB per device" in capsys.readouterr().out


@pytest.mark.slow
def test_no_device_holds_all_the_weights_in_the_compiled_programs():
    settings = load_settings("gpu_8")
    trainer = Trainer(Decoder(ARCH, make_mesh(2, 4), "bfloat16"), settings.train)
    compiled = training_program(trainer).trace().lower().compile()
    planned = plan.training_bytes(trainer)["trained weights and Adam"]
    assert compiled.memory_analysis().argument_size_in_bytes == pytest.approx(planned, 1e-3)
    assert planned == pytest.approx(12 * PARAMETERS / 8, 1e-3)
    assert (
        compiled.memory_analysis().temp_size_in_bytes
        < sum(plan.training_bytes(trainer).values()) - planned
    )
    assert not re.search(
        r"\[([2-9]|\d\d+),128,(76032|152064)\]", compiled.as_text()
    )  # others' logits
    # Neither as an argument nor gathered on the way does any device see a whole stack of layers.
    stacks = set(re.findall(r"\[28,(\d+),(\d+)\]", compiled.as_text()))
    assert ("9472", "896") in stacks
    assert not stacks & {("9472", "3584"), ("18944", "896"), ("18944", "3584")}

    decoder = Decoder(ARCH, make_mesh(4), "bfloat16", GPU)
    program = largest_programs(decoder, settings)["decode"]
    text = program.trace().lower().compile().as_text()
    assert "[4736,3584]" in text
    assert not re.search(r"\[(18944,3584|3584,18944|152064,3584)\]", text)


@pytest.mark.parametrize("platform", ["cpu", "tpu"])
def test_data_parallel_decoding_moves_no_cache_between_devices(tiny_llama, platform):
    settings = load_settings("custom", {"plan.prefix_tokens": 64, "plan.question_tokens": 32})
    decoder = dataclasses.replace(tiny.sampler(tiny_llama[0]).decoder, mesh=make_mesh())
    decoder = dataclasses.replace(decoder, platform=PLATFORMS[platform])
    program = largest_programs(decoder, settings)["decode"]
    moved = COLLECTIVE.findall(program.trace().lower().compile().as_text())
    ranks = {shape.count(",") + 1 for types in moved for shape in re.findall(r"\[(.*?)\]", types)}
    assert max(ranks) == 3  # the rows' tokens, gathered after the loop; a cache has four axes


def test_preflight_passes_here_and_fails_on_wrong_logits(tiny_llama, tmp_path, monkeypatch):
    settings = load_settings("custom", {"model.name": tiny_llama[0], "mesh.model": 4})
    assert len(preflight.run(settings, epath.Path(tmp_path))["preflight"]) == 3
    logits = preflight._logits
    monkeypatch.setattr(preflight, "_logits", lambda d, t: logits(d, t) + 0.01 * d.mesh.size)
    with pytest.raises(UserError, match="sharded logits differ"):
        preflight.run(settings, epath.Path(tmp_path))


def test_multislice_is_refused():
    device = dataclasses.make_dataclass("Device", ["platform", "slice_index"])
    hosts.refuse_multislice([device("gpu", 0), device("gpu", 1), *jax.devices()])
    with pytest.raises(UserError, match="Multislice"):
        hosts.refuse_multislice([device("tpu", 0), device("tpu", 1)])
