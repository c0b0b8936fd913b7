"""ONNX Runtime sessions that run where they were asked to, or fail."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wattrun.errors import FatalError, InputError
from wattrun.inference.providers import Provider

Feeds = dict[str, np.ndarray]

_DTYPES = {"float": "float32", "double": "float64", "string": "object"}
_OUT_OF_MEMORY = re.compile(r"out of memory|failed to allocate|bad_alloc|ALLOC_FAILED|smaller than requested", re.I)


@dataclass(frozen=True)
class Port:
    """One of a model's inputs or outputs."""

    name: str
    type: str
    shape: tuple[int | None, ...]
    """None where any size will do. Empty if the model does not say."""

    @property
    def dtype(self) -> np.dtype:
        element = self.type.removeprefix("tensor(").removesuffix(")")
        try:
            return np.dtype(_DTYPES.get(element, element))
        except TypeError:
            raise InputError(f"The model's input {self.name} is a {self.type}, which NumPy cannot hold.") from None

    def __str__(self) -> str:
        return f"{self.name} [{', '.join(str(size or '?') for size in self.shape)}]"


class Session:
    """A model on one of the provider's devices."""

    def __init__(self, graph: Path | bytes, name: str, provider: Provider, device: int = 0) -> None:
        ort = _onnxruntime()
        options = ort.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        options.enable_mem_pattern = False  # It would plan, and keep, a block of memory for every shape of batch.
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        try:
            self._session = provider.load(ort, graph, options, device)
        except FatalError:
            raise
        except Exception as error:
            if provider.failure(str(error), "") or is_out_of_memory(error):
                raise FatalError(f"{name} could not be loaded on the device: {explain(error)}") from None
            raise InputError(f"{name} is not a model that ONNX Runtime can load: {explain(error)}") from None
        self.inputs = [_port(node) for node in self._session.get_inputs()]
        self.outputs = [_port(node) for node in self._session.get_outputs()]

    def placement(self) -> list[tuple[str, str]]:
        """Each node's operator, and the provider that runs it."""
        parts = self._session.get_provider_graph_assignment_info()
        return [(node.op_type, part.ep_name) for part in parts for node in part.get_nodes()]

    def run(self, feeds: Feeds, outputs: list[str]) -> list[Any]:
        return list(self._session.run(outputs, feeds))


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


def explain(error: Exception) -> str:
    """An error on one line, less ONNX Runtime's codes and C++ signatures."""
    text = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from \S+ failed:", "", str(error))
    text = re.sub(r"/\S+\.(?:cc|h):\d+ .*?\w\((?:[^()]|\([^()]*\))*\)(?: const)? ?", "", text)
    return " ".join(text.split())[:400] or type(error).__name__


def _port(node: Any) -> Port:
    return Port(
        node.name, node.type, tuple(size if isinstance(size, int) and size > 0 else None for size in node.shape)
    )


def _onnxruntime() -> Any:
    try:
        import onnxruntime
    except ModuleNotFoundError:
        raise InputError("onnxruntime is not installed. Install wattrun's cpu extra, or its gpu extra.") from None
    return onnxruntime
