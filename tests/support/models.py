"""Tiny generated models, and data to run them on."""

import json

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
WORDS = [f"{first}{second}" for first in ("ba", "ko", "mi", "su", "te", "vo") for second in ("la", "ne", "ri", "to")]
VOCABULARY = {word: index for index, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS, "poison"])}
node = helper.make_node


def save_model(folder, nodes, inputs, outputs, weights=None, **options):
    """Write model.onnx. Inputs and outputs map a name to its type and shape."""
    folder.mkdir(parents=True, exist_ok=True)
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(name, *kind) for name, kind in inputs.items()],
        [helper.make_tensor_value_info(name, *kind) for name, kind in outputs.items()],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in (weights or {}).items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.save(model, folder / "model.onnx", **options)
    return folder / "model.onnx"


def random_weights(seed, **shapes):
    random = np.random.default_rng(seed)
    return {name: (random.normal(size=shape) / shape[0] ** 0.5).astype(np.float32) for name, shape in shapes.items()}


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def write_tokenizer(folder):
    """With the configs that state 512 tokens and mean pooling."""
    tokenizer = Tokenizer(models.WordLevel(VOCABULARY, "[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    single = [{"ids": [2]}, {"seq": "A"}, {"ids": [3]}]
    pair = [*single, {"seq": "B", "type_id": 1}, {"ids": [3], "type_id": 1}]
    tokenizer.post_processor = processors.TemplateProcessing(single, pair)
    write_json(folder / "tokenizer_config.json", {"model_max_length": 512})
    write_json(folder / "1_Pooling/config.json", {"pooling_mode_mean_tokens": True})
    tokenizer.save(str(folder / "tokenizer.json"))


def text_weights(known=None, width=32):
    return random_weights(0, table=(known or len(VOCABULARY), width), mix=(width, width))


def text_model(folder, known=None, batch="batch", tokens="tokens"):
    """Token vectors are `tanh(table[id] @ mix)`."""
    write_tokenizer(folder)
    nodes = [
        node("Gather", ["table", "input_ids"], ["looked_up"]),
        node("MatMul", ["looked_up", "mix"], ["mixed"]),
        node("Tanh", ["mixed"], ["last_hidden_state"]),
    ]
    inputs = dict.fromkeys(["input_ids", "attention_mask"], (INT64, [batch, tokens]))
    return save_model(folder, nodes, inputs, {"last_hidden_state": (FLOAT, [batch, tokens, 32])}, text_weights(known))


def token_vectors(text, limit=None):
    """What `text_model` gives for a text, worked out without it."""
    weights = text_weights()
    ids = [2, *[VOCABULARY[word] for word in text.split()][: limit and limit - 2], 3]
    return np.tanh(weights["table"][ids] @ weights["mix"])


def unit(vector):
    return vector / np.linalg.norm(vector)


def failing_text_model(folder):
    """Fails on any text with the word "poison", whose id is past the end of its table."""
    return text_model(folder, known=VOCABULARY["poison"])


def tabular_weights(features=4, hidden=16):
    return random_weights(1, first=(features, hidden), second=(hidden, 1))


def tabular_model(folder, features=4, hidden=16, batch="batch", **options):
    """`y = relu(x @ first) @ second`, one number a row."""
    nodes = [
        node("MatMul", ["x", "first"], ["sums"]),
        node("Relu", ["sums"], ["hidden"]),
        node("MatMul", ["hidden", "second"], ["y"]),
    ]
    inputs, outputs = {"x": (FLOAT, [batch, features])}, {"y": (FLOAT, [batch, 1])}
    return save_model(folder, nodes, inputs, outputs, tabular_weights(features, hidden), **options)


def make_texts(rows):
    random = np.random.default_rng(2)
    return [" ".join(random.choice(WORDS, random.integers(1, 30))) for _ in range(rows)]


def write_parquet(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def write_texts(path, rows):
    return write_parquet(path, {"id": np.arange(rows), "text": pa.array(make_texts(rows), pa.string())})


def make_features(rows, features=4):
    return np.random.default_rng(3).standard_normal((rows, features), np.float32)


def write_table(path, rows, features=4, **options):
    columns = {f"f{index}": column for index, column in enumerate(make_features(rows, features).T)}
    return write_parquet(path, {"id": np.arange(rows), **columns}, **options)
