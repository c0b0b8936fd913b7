"""The rewrites change a graph's nodes, and none of its answers."""

from collections import Counter

import numpy as np
import onnx
import pytest
from PIL import Image

from tests.support.cuda.pretend import PretendGpu
from tests.support.models import FLOAT, node, random_weights, save_model, write_json, write_texts
from tests.support.transformers import transformer
from wattrun.inference import preparation
from wattrun.inference.precision.runnable import Graphs


@pytest.fixture
def both(job, monkeypatch):
    """The outcome with the model's own graph, the outcome when the job is large enough to convert, and that graph."""

    def run(model, data, precision="fp32", provider=None, **settings):
        own = job(model, data, **settings).run()
        monkeypatch.setattr(preparation, "CONVERSION_TOKENS", -np.inf)
        converted = job(model, data, precision=precision, **settings)
        variant = converted.prepare(provider.device if provider else "cpu").variants[-1]
        graph = onnx.load(Graphs(converted.store).fetch(variant.graph)).graph
        outcome = converted.run(provider)
        assert not outcome.tuning.own_graph
        return own, outcome, graph

    return run


def operators(graph):
    return Counter(one.op_type for one in graph.node)


@pytest.fixture
def texts(tmp_path):
    return write_texts(tmp_path / "t.parquet", 60)


@pytest.mark.parametrize(
    ("style", "opset", "fused"),
    [("eager", 11, 2), ("eager", 18, 2), ("sdpa", 18, 2), ("positions", 14, 2), ("gated", 18, 0)],
)
def test_attention_is_fused_only_where_it_is_the_textbooks(both, texts, tmp_path, style, opset, fused):
    own, rewritten, graph = both(transformer(tmp_path / "m", style, opset), texts)
    np.testing.assert_allclose(rewritten.column("embedding"), own.column("embedding"), atol=1e-5)
    assert [operators(graph)[kind] for kind in ("Attention", "Softmax", "Gelu", "Erf")] == [fused, 2 - fused, 2, 0]
    assert operators(graph)["LayerNormalization"] == 5


@pytest.mark.parametrize("pooling", ["mean", "cls", "max", "last"])
def test_for_a_gpu_pooling_moves_into_the_graph_and_additions_are_fused(both, texts, tmp_path, pooling):
    own, rewritten, graph = both(transformer(tmp_path / "m"), texts, pooling=pooling, provider=PretendGpu())
    np.testing.assert_allclose(rewritten.column("embedding"), own.column("embedding"), atol=1e-5)
    assert [operators(graph)[kind] for kind in ("SkipLayerNormalization", "BiasGelu")] == [4, 2]
    assert len(graph.output[0].type.tensor_type.shape.dim) == 2


@pytest.mark.parametrize(("style", "shortened"), [("eager", True), ("positions", True), ("smeared", False)])
def test_a_classifiers_last_layer_runs_for_one_token_unless_tokens_mix_later(both, texts, tmp_path, style, shortened):
    own, rewritten, graph = both(transformer(tmp_path / "m", style, classes=3), texts, task="text-classification")
    assert rewritten.column("label") == own.column("label")
    np.testing.assert_allclose(rewritten.column("score"), own.column("score"), atol=1e-5)
    slices = {one.output[0] for one in graph.node if one.op_type == "Slice"}
    assert any(slices & set(one.input) for one in graph.node if one.op_type == "Attention") == shortened


def test_a_transformer_in_int8_stays_close_whatever_its_batch_mates(job, both, texts, tmp_path):
    own, converted, graph = both(model := transformer(tmp_path / "m"), texts, "int8")
    assert np.einsum("rd,rd->r", own.column("embedding"), converted.column("embedding")).min() > 0.995
    assert operators(graph)["MatMulIntegerToFloat"] == 12
    alone = job(model, texts, precision="int8", batch_size=1).run()
    np.testing.assert_allclose(alone.column("embedding"), converted.column("embedding"), atol=1e-6)


@pytest.fixture
def convolutions(tmp_path):
    nodes = [
        node("Conv", ["pixels", "first"], ["sums"]),
        node("Relu", ["sums"], ["features"]),
        node("Conv", ["features", "second"], ["maps"]),
        node("GlobalAveragePool", ["maps"], ["image_embeds"]),
    ]
    ports = {"pixels": (FLOAT, ["n", 3, 16, 16])}, {"image_embeds": (FLOAT, ["n", 16, 1, 1])}
    model = save_model(tmp_path / "m", nodes, *ports, random_weights(0, first=(16, 3, 3, 3), second=(16, 16, 3, 3)))
    write_json(tmp_path / "m/preprocessor_config.json", {"size": 16, "image_mean": [0.5, 0.4, 0.3], "image_std": 0.2})
    (photos := tmp_path / "photos").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(40, 3, 3, 3), dtype=np.uint8)):
        Image.fromarray(pixels).resize((160, 128), Image.Resampling.BILINEAR).save(photos / f"{number}.jpg")
    return model, photos


def test_pixels_reach_the_graph_as_bytes(both, convolutions):
    own, rewritten, graph = both(*convolutions, task="image-embedding")
    np.testing.assert_allclose(rewritten.column("embedding"), own.column("embedding"), atol=1e-4)
    assert graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.UINT8


def test_convolutions_run_in_int8(both, convolutions):
    own, converted, graph = both(*convolutions, "int8", task="image-embedding", normalize=True)
    assert 0.995 < np.einsum("rd,rd->r", own.column("embedding"), converted.column("embedding")).min() < 1
    assert operators(graph)["QuantizeLinear"]


@pytest.mark.parametrize(("tolerance", "reduced"), [(0.05, True), (1e-9, False)])
def test_auto_decodes_jpegs_at_reduced_size_only_within_the_tolerance(
    job, convolutions, monkeypatch, tolerance, reduced
):
    monkeypatch.setattr(preparation, "CONVERSION_TOKENS", -np.inf)
    prepared = job(*convolutions, task="image-embedding", precision="auto", tolerance=tolerance).prepare()
    assert {variant.reduced_jpeg for variant in prepared.variants} == {reduced}
