"""Replace GELU, however it is spelt out, with ONNX's one operator. ONNX Runtime misses PyTorch's spelling."""

import math
from typing import Any

import numpy as np

from wattrun.inference.graphs.graph import Graph

_STEPS: dict[str, Any] = {"Mul": np.multiply, "Div": np.divide, "Add": np.add, "Erf": np.vectorize(math.erf)}
_POINTS = np.linspace(-20, 20, 161)
_GELU = _POINTS * (1 + _STEPS["Erf"](_POINTS / math.sqrt(2))) / 2


def fuse_gelu(graph: Graph) -> None:
    for node in graph.nodes():
        if node.op_type == "Erf" and (scaling := graph.made_by(node.input[0], "Div", "Mul")):
            source = next((name for name in scaling.input if name not in graph.constants), "")
            _fuse(graph, source)


def _fuse(graph: Graph, source: str) -> None:
    """Work out each tensor that is a function of the source alone, and look for GELU among them."""
    values: dict[str, Any] = {
        name: value.item() for name, value in graph.constants.items() if value.shape in ((), (1,))
    }
    values[source] = _POINTS
    for node in graph.nodes():
        if node.op_type in _STEPS and all(name in values for name in node.input):
            with np.errstate(all="ignore"):
                found = values[node.output[0]] = _STEPS[node.op_type](*(values[name] for name in node.input))
            if np.allclose(found, _GELU, rtol=0, atol=1e-6):
                graph.add("Gelu", source, output=node.output[0])
                return
