"""A tiny BERT with random weights, spelt out as different exporters spell it."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.support.models import FLOAT, INT64, VOCABULARY, write_tokenizer

WIDTH, HEADS, POSITIONS = 32, 4, 64


class _Builder:
    def __init__(self, opset):
        self.opset, self.nodes, self.constants, self.random = opset, [], [], np.random.default_rng(0)

    def __call__(self, kind, *inputs, **attributes):
        if kind == "Unsqueeze" and self.opset < 13:
            inputs, attributes = inputs[:1], {"axes": inputs[1]}
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"n{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value):
        value = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape, size=None):
        return (self.random.normal(size=shape) * (size or shape[0] ** -0.5)).astype(np.float32)

    def linear(self, x, given, made):
        return self("Add", self.weights(made), self("MatMul", x, self.weights(given, made)))

    def norm(self, x):
        gain, shift = 1 + self.weights(WIDTH), self.weights(WIDTH)
        if self.opset >= 17:
            return self("LayerNormalization", x, gain, shift, axis=-1)
        centred = self("Sub", x, self("ReduceMean", x, axes=[-1]))
        spread = self("Sqrt", self("Add", self("ReduceMean", self("Pow", centred, 2.0), axes=[-1]), 1e-5))
        return self("Add", self("Mul", self("Div", centred, spread), gain), shift)

    def gelu(self, x):
        return self("Mul", x, self("Mul", 0.5, self("Add", self("Erf", self("Div", x, 2**0.5)), 1.0)))

    def attention(self, x, biases, style):
        def heads(perm):
            return self("Transpose", self("Reshape", self.linear(x, WIDTH, WIDTH), [0, 0, HEADS, -1]), perm=perm)

        query, key, value = heads([0, 2, 1, 3]), heads([0, 2, 3, 1]), heads([0, 2, 1, 3])
        if style == "sdpa":
            scores = self("MatMul", self("Mul", query, 8**-0.25), self("Mul", key, 8**-0.25))
        else:
            scores = self("Div", self("MatMul", query, key), 8**0.5)
        for bias in biases:
            scores = self("Add", scores, bias)
        weights = self("Softmax", scores, axis=3)
        if style == "sdpa":
            weights = self("Where", self("IsNaN", weights), 0.0, weights)
        if style == "gated":  # It has attention's outline, and another formula.
            value = self("Mul", value, self.weights(HEADS, 1, 1, size=1))
        return self("Reshape", self("Transpose", self("MatMul", weights, value), perm=[0, 2, 1, 3]), [0, 0, WIDTH])


def transformer(folder, style="eager", opset=18, classes=None, layers=2):
    """Styles: eager, sdpa, positions (a learnt bias on the scores), gated, and smeared (tokens mix after attention)."""
    add = _Builder(opset)
    tokens = add("Slice", add("Shape", "input_ids"), [1], [2])
    mask = add("Mul", add("Sub", 1.0, add("Cast", add("Unsqueeze", "attention_mask", [1, 2]), to=FLOAT)), -3e38)
    biases = [mask]
    if style == "positions":
        table = add.weights(1, HEADS, POSITIONS, POSITIONS, size=1)
        biases.insert(0, add("Slice", table, [0, 0], add("Concat", tokens, tokens, axis=0), [2, 3]))
    places = add("Slice", add.weights(POSITIONS, WIDTH, size=0.3), [0], tokens)
    x = add.norm(add("Add", add("Gather", add.weights(len(VOCABULARY), WIDTH, size=1), "input_ids"), places))
    for _ in range(layers):
        x = add.norm(add("Add", add.linear(add.attention(x, biases, style), WIDTH, WIDTH), x))
        x = add.norm(add("Add", add.linear(add.gelu(add.linear(x, WIDTH, 2 * WIDTH)), 2 * WIDTH, WIDTH), x))
    if style == "smeared":
        x = add("Add", x, add("Slice", x, [1], [2], [1]))
    name, shape = "last_hidden_state", ["batch", "tokens", WIDTH]
    if classes:
        add("Gemm", add("Gather", x, 0, axis=1), add.weights(WIDTH, classes), add.weights(classes))
        name, shape = "logits", ["batch", classes]
    add.nodes[-1].output[0] = name
    inputs = [helper.make_tensor_value_info(one, INT64, ["batch", "tokens"]) for one in ("input_ids", "attention_mask")]
    graph = helper.make_graph(
        add.nodes, "bert", inputs, [helper.make_tensor_value_info(name, FLOAT, shape)], add.constants
    )
    write_tokenizer(folder)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8), folder / "model.onnx"
    )
    return folder / "model.onnx"
