"""Where a model runs, and all that differs between a CPU and a GPU."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Any, Self

from wattrun.errors import FatalError, InputError, WattrunError, count
from wattrun.spec.sections.inference import InferenceSpec, Precision
from wattrun.store.records.results import Device

OLDEST_GPU = (7, 5)
"""The compute capability of a T4. CUDA 13 has no code for earlier cards."""

_HEAVY = re.compile(r"MatMul|Gemm|Conv|Attention|LSTM|GRU|RNN|Tree|SVM|^Linear")
_CPU_ONLY = re.compile(r"Tree|SVM|^Linear|^QLinear|^QGemm|ConvInteger|DynamicQuantize|IntegerToFloat")
_CUDA_FAULT = re.compile(
    r"\b(CUDA|CUDNN|CUBLAS)[ _](failure|error|FE\b|Frontend|STATUS)|cuDNN is (un|not )available", re.I
)
_LASTING_FAULT = re.compile(r"no kernel image|cuDNN is (un|not )available|driver version is insufficient", re.I)


class Provider:
    """The CPU. Its threads share one session, and each call uses only its caller's thread."""

    name = "CPUExecutionProvider"
    device: Device = "cpu"
    precisions: Sequence[Precision] = ("int8",)
    """What `auto` tries. A CPU computes fp16 as fp32 and converts both ways."""
    has_tf32 = False
    batch_scale = chunk_scale = token_step = 1
    """A batch starts small enough to stay in cache."""
    rounding = 1e-4
    """Kernels add in an order that varies with the batch. Relative differences below this are put down to that."""
    offloads = False
    """Whether the model runs on a device with its own memory and arithmetic, which leaves the CPU's threads free."""
    signed_int8 = False
    """x86 is fast only with uint8 by int8."""
    clock: Callable[[], float] = staticmethod(time.thread_time)
    """A thread's own time is not disturbed by whatever else the machine is doing."""
    precision: Precision = "fp32"

    def __init__(self, threads: int) -> None:
        self.threads = self.calls_per_device = threads
        self.devices = 1

    def __str__(self) -> str:
        return count(self.threads, "CPU thread")

    def at(self, precision: Precision) -> Self:
        other = copy(self)
        other.precision = precision
        return other

    def load(self, ort: Any, graph: Path | bytes, options: Any, device: int) -> Any:
        slow = ["SkipLayerNormFusion"]  # The CPU's fused kernel takes several times as long as the two that it joins.
        return ort.InferenceSession(graph, options, [Provider.name], enable_fallback=False, disabled_optimizers=slow)

    def failure(self, error: str, summary: str) -> WattrunError | None:
        """What to raise if the device is to blame for this error, and not the row."""
        return None

    def expected_placement(self, operators: Sequence[str]) -> list[tuple[str, str]]:
        """Where these operators will run, as far as can be told without the device."""
        return [(operator, self.name) for operator in operators]

    def leaves_to_the_cpu(self, placement: Sequence[tuple[str, str]]) -> str | None:
        """An operator that does the graph's work, if most of those run elsewhere. Shapes always do."""
        work = [(operator, place) for operator, place in placement if _HEAVY.search(operator)] or placement
        left = [operator for operator, place in work if place != self.name]
        return left[0] if 2 * len(left) > len(work) else None


class Cuda(Provider):
    name = "CUDAExecutionProvider"
    device = "gpu"
    precisions = ("fp16", "tf32")
    """ONNX Runtime's int8 products use a layout that tensor cores do not."""
    batch_scale, chunk_scale = 32, 8
    token_step = 8
    """Few distinct shapes keep CUDA's plans and arena small, and tensor cores want multiples of 8."""
    rounding = 5e-3
    offloads = signed_int8 = has_tf32 = True
    clock = staticmethod(time.perf_counter)

    def __init__(self, threads: int, gpus: int) -> None:
        # One batch is copied and decoded while another computes.
        self.threads, self.devices, self.calls_per_device = threads, gpus, 2

    def __str__(self) -> str:
        return count(self.devices, "GPU")

    def settings(self, device: int) -> dict[str, str]:
        return {
            "device_id": str(device),
            # TF32 keeps 10 bits of an fp32's 23. Turning it off also takes tensor cores from fp16 convolutions.
            "use_tf32": str(int(self.precision != "fp32")),
            "cudnn_conv_algo_search": "HEURISTIC",  # The default searches again for every new shape.
            "arena_extend_strategy": "kSameAsRequested",
        }

    def load(self, ort: Any, graph: Path | bytes, options: Any, device: int) -> Any:
        if self.name in ort.get_available_providers():
            ort.preload_dlls()
        providers = [(self.name, self.settings(device)), Provider.name]
        session = ort.InferenceSession(graph, options, providers, enable_fallback=False)
        if session.get_providers()[0] != self.name:
            raise FatalError(
                "This run asked for a GPU, but ONNX Runtime could only use the CPU. Install wattrun's gpu extra in "
                "place of the cpu one, and check that the NVIDIA driver supports its CUDA version."
            )
        return session

    def failure(self, error: str, summary: str) -> WattrunError | None:
        if _LASTING_FAULT.search(error):
            needs = "It needs a T4 or later, a driver for CUDA 13, and the libraries of wattrun's gpu extra."
            return FatalError(f"ONNX Runtime cannot use this GPU: {summary}. {needs}")
        return WattrunError(f"The GPU failed: {summary}") if _CUDA_FAULT.search(error) else None

    def expected_placement(self, operators: Sequence[str]) -> list[tuple[str, str]]:
        # DynamicQuantizeLinear gives unsigned bytes, and CUDA's MatMulInteger takes only signed ones.
        unsigned = {"MatMulInteger"} if "DynamicQuantizeLinear" in operators else set()
        return [(one, Provider.name if one in unsigned or _CPU_ONLY.search(one) else self.name) for one in operators]


def provider_of(device: Device, threads: int, gpus: int = 1) -> Provider:
    return Cuda(threads, gpus) if device == "gpu" else Provider(threads)


def on_the_cpu(operator: str, settings: InferenceSpec) -> str:
    """What to say of a graph that a GPU would leave to the CPU. It is refused if the GPU was insisted on."""
    reason = f"ONNX Runtime has no GPU code for the model's {operator}, so it runs on the CPU."
    if settings.device == "gpu":
        raise InputError(f"{reason} Set inference.device to cpu, or use a model that is not quantised or a tree.")
    return f"{reason} A machine without a GPU would do as well."


def check_gpus(uuids: Sequence[str]) -> None:
    """Refuse any of this machine's GPUs that the runtime has no code for."""
    import pynvml

    for uuid in uuids:
        with suppress(pynvml.NVMLError):  # A MIG slice does not say, and all cards that have them are new enough.
            card = pynvml.nvmlDeviceGetHandleByUUID(uuid)
            if tuple(pynvml.nvmlDeviceGetCudaComputeCapability(card)) < OLDEST_GPU:
                raise InputError(
                    f"ONNX Runtime has no code for this machine's {pynvml.nvmlDeviceGetName(card)}: it needs a T4 or "
                    "later. Set inference.device to cpu, or hide that card with CUDA_VISIBLE_DEVICES."
                )
