"""An ONNX graph that can be edited: a tensor is replaced by adding another node that makes it."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper, version_converter

from wattrun.errors import FatalError
from wattrun.inference.providers import Provider
from wattrun.inference.session import Session

OPSET = 23
"""The first with an Attention operator."""
MICROSOFT = "com.microsoft"
MAX_BYTES = 2_000_000_000
"""Protobuf cannot hold a larger graph in memory."""


@dataclass
class Graph:
    makers: dict[str, NodeProto]
    """The node that makes each tensor. Nodes are shared between copies, and so never changed."""
    constants: dict[str, np.ndarray]
    inputs: dict[str, onnx.ValueInfoProto]
    outputs: dict[str, onnx.ValueInfoProto]
    opsets: dict[str, int]
    added: int = 0

    @classmethod
    def load(cls, path: Path, outputs: Iterable[str]) -> Self:
        """With only these outputs, and brought up to OPSET."""
        model = read_model(path)
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        inputs = {port.name: copy(port) for port in model.graph.input if port.name not in constants}
        # The converter copies the model several times, so it is given the weights' shapes alone.
        model.graph.ClearField("initializer")
        model.graph.ClearField("input")
        model.graph.input.extend([*inputs.values(), *(_port_like(name, value) for name, value in constants.items())])
        if any(entry.domain in ("", "ai.onnx") and entry.version < OPSET for entry in model.opset_import):
            model = version_converter.convert_version(model, OPSET)
        constants |= {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        makers: dict[str, NodeProto] = {}
        for node in model.graph.node:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                constants[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
            elif node.op_type == "Identity" and node.input[0] in constants:
                constants[node.output[0]] = constants[node.input[0]]
            else:
                makers |= {name: node for name in node.output if name}
        ports = {port.name: port for port in model.graph.output}
        opsets = {"": OPSET, MICROSOFT: 1} | {entry.domain: entry.version for entry in model.opset_import}
        return cls(makers, constants, inputs, {name: ports[name] for name in outputs}, opsets)

    def copy(self) -> Self:
        return type(self)(*map(copy, vars(self).values()))

    def add(self, kind: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        """Add a node, and return its output's name. Inputs that are not names become constants."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        name = self._new_name()
        self.makers[output or name] = helper.make_node(kind, names, [output or name], name, **attributes)
        return output or name

    def again(self, node: NodeProto, inputs: Iterable[str]) -> str:
        """Add the same operation on other inputs."""
        return self.add(node.op_type, *inputs, domain=node.domain, **attributes_of(node))

    def made_by(self, name: str, *kinds: str) -> NodeProto | None:
        node = self.makers.get(name)
        return node if node and node.op_type in kinds and not node.domain else None

    def with_constant(self, name: str, kind: str) -> tuple[str, np.ndarray]:
        """The two inputs of such a node that makes the tensor, if one is a constant. Else both are empty."""
        if (node := self.made_by(name, kind)) and len(node.input) == 2:
            first, second = node.input
            if second in self.constants:
                return first, self.constants[second]
            if first in self.constants and kind in ("Add", "Mul"):
                return second, self.constants[first]
        return "", np.empty(0)

    def before(self, name: str, *kinds: str, with_constants: bool = False) -> str:
        """Walk back through nodes of these kinds, or only through those whose other inputs are constants."""
        while node := self.made_by(name, *kinds):
            computed = [read for read in node.input if read not in self.constants]
            if not computed or (with_constants and len(computed) > 1):
                break
            name = computed[0]
        return name

    def nodes(self, outputs: Iterable[str] | None = None) -> list[NodeProto]:
        """Those that the outputs depend on, in an order that they can run in."""
        needs: dict[str, list[str]] = {}
        left = [name for name in (self.outputs if outputs is None else outputs) if name in self.makers]
        while left:
            if (name := left.pop()) not in needs:
                needs[name] = [read for read in _reads(self.makers[name]) if read in self.makers]
                left += needs[name]
        ordered = (self.makers[name] for name in TopologicalSorter(needs).static_order())
        return list({id(node): node for node in ordered}.values())

    def readers(self) -> dict[str, list[NodeProto | None]]:
        """The nodes that read each tensor. None stands for the graph's caller."""
        found: dict[str, list[NodeProto | None]] = {name: [None] for name in self.outputs}
        for node in self.nodes():
            for name in _reads(node):
                found.setdefault(name, []).append(node)
        return found

    def model(self, outputs: Iterable[str] | None = None) -> onnx.ModelProto:
        ports = (
            self.outputs if outputs is None else {name: helper.make_empty_tensor_value_info(name) for name in outputs}
        )
        nodes = self.nodes(ports)
        model = helper.make_model(
            helper.make_graph(nodes, "wattrun", list(self.inputs.values()), list(ports.values())),
            opset_imports=[helper.make_opsetid(*entry) for entry in self.opsets.items()],
            ir_version=11,
        )
        read = sorted({*ports, *(name for node in nodes for name in _reads(node))} & self.constants.keys())
        model.graph.initializer.extend(numpy_helper.from_array(self.constants[name], name) for name in read)
        return model

    def session(self, outputs: Iterable[str]) -> Session:
        """For looking at any of the graph's tensors."""
        return Session(self.model(outputs).SerializeToString(), "the model", Provider(1))

    def _constant(self, value: Any) -> str:
        self.constants[name := self._new_name()] = np.asarray(value)
        return name

    def _new_name(self) -> str:
        self.added += 1
        return f"wattrun_{self.added}"


def read_model(path: Path) -> onnx.ModelProto:
    model = onnx.load(path, load_external_data=False)
    sizes = [np.prod(t.dims) * helper.tensor_dtype_to_np_dtype(t.data_type).itemsize for t in model.graph.initializer]
    if sum(sizes) > MAX_BYTES:
        raise FatalError("only a model under 2 GB can be converted")
    onnx.load_external_data_for_model(model, str(path.parent))
    return model


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def _reads(node: NodeProto) -> Iterator[str]:
    """The bodies of If and Loop read tensors from outside them."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)


def _port_like(name: str, value: np.ndarray) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
