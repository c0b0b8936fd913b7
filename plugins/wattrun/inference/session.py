"""ONNX Runtime sessions that run where they were asked to, or fail."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wattrun.errors import FatalError, InputError

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"

Feeds = dict[str, np.ndarray]

_DTYPES = {"float": "float32", "double": "float64", "string": "object"}
_OUT_OF_MEMORY = re.compile(r"out of memory|failed to allocate|bad_alloc|ALLOC_FAILED|smaller than requested", re.I)
_DEVICE_FAULT = re.compile(r"(CUDA|CUDNN|CUBLAS) (failure|error)", re.I)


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
    """A model on one GPU, or on the CPU, where each call uses only its caller's thread."""

    def __init__(self, graph: Path | bytes, gpu: int | None, name: str) -> None:
        ort = _onnxruntime()
        options = ort.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        self.provider = CPU if gpu is None else CUDA
        if gpu is not None and CUDA in ort.get_available_providers():
            ort.preload_dlls()
        providers = [CPU] if gpu is None else [(CUDA, cuda_options(gpu)), CPU]
        try:
            self._session = ort.InferenceSession(graph, options, providers, enable_fallback=False)
        except Exception as error:
            if is_device_fault(error) or is_out_of_memory(error):
                raise FatalError(f"{name} could not be loaded on the device: {explain(error)}") from None
            raise InputError(f"{name} is not a model that ONNX Runtime can load: {explain(error)}") from None
        if self._session.get_providers()[0] != self.provider:
            raise FatalError(
                "This run asked for a GPU, but ONNX Runtime could only use the CPU. Install wattrun's gpu extra in "
                "place of the cpu one, and check that the NVIDIA driver supports its CUDA version."
            )
        self.inputs = [_port(node) for node in self._session.get_inputs()]
        self.outputs = [_port(node) for node in self._session.get_outputs()]
        # Maps, sequences and strings live on the host, and cannot be bound.
        ports = self.inputs + self.outputs
        self.binds = gpu is not None and all(re.fullmatch(r"tensor\((?!string)\w+\)", port.type) for port in ports)

    def run(self, feeds: Feeds, outputs: list[str]) -> list[Any]:
        if not self.binds:
            return list(self._session.run(outputs, feeds))
        # A binding holds one shape, so each batch has its own.
        binding = self._session.io_binding()
        contiguous = {name: np.ascontiguousarray(value) for name, value in feeds.items()}
        for name, value in contiguous.items():
            binding.bind_cpu_input(name, value)
        for name in outputs:
            binding.bind_output(name, "cpu")
        self._session.run_with_iobinding(binding)
        return list(binding.copy_outputs_to_cpu())


def cuda_options(gpu: int) -> dict[str, str]:
    return {
        "device_id": str(gpu),
        "use_tf32": "0",  # On by default, and it keeps 10 bits of an fp32's 23.
        "cudnn_conv_algo_search": "HEURISTIC",  # The default searches again for every new shape.
        "arena_extend_strategy": "kSameAsRequested",
    }


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


def is_device_fault(error: Exception) -> bool:
    """Whether the GPU is at fault and not the row."""
    return bool(_DEVICE_FAULT.search(str(error))) and not is_out_of_memory(error)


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
