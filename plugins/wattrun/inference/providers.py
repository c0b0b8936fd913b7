"""Where a model runs, and all that differs between a CPU and a GPU."""

import re
import time
from collections.abc import Callable, Sequence
from typing import Any

from wattrun.errors import count
from wattrun.spec.sections.inference import Precision


class Provider:
    """The CPU. Its threads share one session, and each call uses only its caller's thread."""

    name = "CPUExecutionProvider"
    precisions: Sequence[Precision] = ("int8",)
    """What `auto` tries. A CPU computes fp16 as fp32 and converts both ways."""
    batch_scale = chunk_scale = token_step = 1
    """A batch starts small enough to stay in cache."""
    rounding = 1e-4
    """Kernels add in an order that varies with the batch. Relative differences below this are put down to that."""
    offloads = False
    """Whether the CPU's threads are free while the model runs."""
    signed_int8 = False
    """x86 is fast only with uint8 by int8."""
    clock: Callable[[], float] = staticmethod(time.thread_time)
    """A thread's own time is not disturbed by whatever else the machine is doing."""

    def __init__(self, threads: int) -> None:
        self.threads = self.calls_per_device = threads
        self.devices = 1

    def __str__(self) -> str:
        return count(self.threads, "CPU thread")

    def session_providers(self, ort: Any, device: int) -> list[Any]:
        return [self.name]

    def is_at_fault(self, error: Exception) -> bool:
        """Whether the device is to blame, and not the row."""
        return False


class Cuda(Provider):
    name = "CUDAExecutionProvider"
    precisions = ("fp16", "int8")
    batch_scale, chunk_scale = 32, 8
    token_step = 8
    """Few distinct shapes keep CUDA's plans and arena small, and tensor cores want multiples of 8."""
    rounding = 5e-3
    offloads = signed_int8 = True
    clock = staticmethod(time.perf_counter)

    def __init__(self, threads: int, gpus: int) -> None:
        # One batch is copied and decoded while another computes.
        self.threads, self.devices, self.calls_per_device = threads, gpus, 2

    def __str__(self) -> str:
        return count(self.devices, "GPU")

    def session_providers(self, ort: Any, device: int) -> list[Any]:
        if self.name in ort.get_available_providers():
            ort.preload_dlls()
        options = {
            "device_id": str(device),
            "use_tf32": "0",  # On by default, and it keeps 10 bits of an fp32's 23.
            "cudnn_conv_algo_search": "HEURISTIC",  # The default searches again for every new shape.
            "arena_extend_strategy": "kSameAsRequested",
        }
        return [(self.name, options), Provider.name]

    def is_at_fault(self, error: Exception) -> bool:
        return bool(re.search(r"(CUDA|CUDNN|CUBLAS) (failure|error)", str(error), re.I))
