import datetime

import jax
import numpy as np
import pytest
import safetensors.numpy
from etils import epath

from semicot_jax.errors import UserError
from semicot_jax.model.decoder import Decoder
from semicot_jax.model.loader import load_weights, tensor_name
from semicot_jax.model.pretrained import open_model
from semicot_jax.runtime.mesh import make_mesh
from semicot_jax.training.export import export
from tests import tiny
from tests.buckets.server import Object


def test_a_model_in_several_files_loads_in_slices(server, tmp_path):
    tiny.save(tmp_path / "model", shard_size="60KB")
    expected = {}
    for path in (tmp_path / "model").iterdir():
        server.put(f"model/{path.name}", path.read_bytes())
        if path.suffix == ".safetensors":
            expected |= safetensors.numpy.load_file(path)
    assert "model/model.safetensors.index.json" in server.objects
    server.put("model/older/tokenizer.json", b"not this one")

    source = open_model("gs://bucket/model/")
    assert source.tokenizer.inner.get_vocab() == tiny.tokenizer().get_vocab()
    assert source.tokenizer.inner.chat_template == tiny.TEMPLATE
    decoder = Decoder(source.arch, make_mesh(model=2, devices=jax.devices()[:2]), "float32")
    weights = load_weights(source.folder, decoder, "float32")
    found = {f"model.{tensor_name(path)}": x for path, x in jax.tree.leaves_with_path(weights)}
    np.testing.assert_equal(jax.device_get(found), expected)


def test_the_revision_follows_the_weights_without_reading_them(server, model):
    name, revision = "model/model.safetensors", open_model(model).revision
    assert open_model(model).revision == revision
    old = server.objects[name]
    server.objects[name] = Object(old.data[::-1], time=old.time + datetime.timedelta(seconds=1))
    assert open_model(model).revision != revision
    assert name not in dict(server.downloads)


def test_a_model_in_a_bucket_is_exported_over_another(server, model):
    server.put("export/vocab.json", b"earlier")
    source = open_model(model)
    export(epath.Path("gs://bucket/export"), source, tiny.sampler(model))
    assert "export/vocab.json" not in server.objects
    for name in ("tokenizer.json", "chat_template.jinja"):
        assert server.objects[f"export/{name}"].data == server.objects[f"model/{name}"].data
    assert open_model("gs://bucket/export").arch == source.arch


@pytest.mark.parametrize(
    ("name", "words"),
    [("gs://absent/model", "no bucket"), ("gs://bucket/absent", "no readable config.json")],
)
def test_a_missing_model_is_the_users_error(server, name, words):
    with pytest.raises(UserError, match=words):
        open_model(name)
