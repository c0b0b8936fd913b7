"""What a Compute Engine machine type is made of."""

import math
import re
from dataclasses import dataclass

from wattrun.errors import InputError
from wattrun.spec.sections.compute import ComputeSpec


@dataclass(frozen=True)
class Gpus:
    model: str
    """Compute Engine's accelerator name, such as `nvidia-l4`."""
    count: float
    """Below 1 for a slice of a board."""

    def __str__(self) -> str:
        return f"{self.count:g} x {self.model}"


BASE_DISK_GB = 40
"""Room for the image, the worker's requirements and the shards in hand."""

_BUNDLED = {
    "g2-standard": "nvidia-l4",
    "g4-standard": "nvidia-rtx-pro-6000",
    "a2-highgpu": "nvidia-tesla-a100",
    "a2-megagpu": "nvidia-tesla-a100",
    "a2-ultragpu": "nvidia-a100-80gb",
    "a3-highgpu": "nvidia-h100-80gb",
    "a3-edgegpu": "nvidia-h100-80gb",
    "a3-megagpu": "nvidia-h100-mega-80gb",
    "a3-ultragpu": "nvidia-h200-141gb",
    "a4-highgpu": "nvidia-b200",
    "a4x-highgpu": "nvidia-gb200",
}
# onnxruntime-gpu has code for compute capabilities 7.5 to 9.0 and 12.0, and no PTX from which to compile for others.
_UNSUPPORTED = re.compile(r"-(k80|p4|p100|v100|g?b200)\b")
_VCPUS_PER_GPU = {"a2-megagpu": 6, "a2-highgpu": 12, "a2-ultragpu": 12, "a3-ultragpu": 28, "a4-highgpu": 28}
# Every newer family boots from Hyperdisk.
_PERSISTENT_DISK = {"a2", "c2", "c2d", "c3", "c3d", "e2", "f1", "g1", "g2", "m1", "m2", "n1", "n2", "n2d", "t2a", "t2d"}


def gpus_of(machine_type: str, compute: ComputeSpec) -> Gpus | None:
    """The GPUs that one VM of this type gets, or None for a CPU-only machine."""
    family, shape, size, *_ = [*machine_type.split("-"), "", ""]
    model = _BUNDLED.get("g2-standard" if family == "g2" else f"{family}-{shape}")
    if model is None or not size.removesuffix("g").isdigit():
        return attached_gpus(machine_type, compute)
    if family == "g2":
        return Gpus(model, {"24": 2, "48": 4, "96": 8}.get(size, 1))
    return Gpus(model, int(size.removesuffix("g")) / (48 if family == "g4" else 1))


def attached_gpus(machine_type: str, compute: ComputeSpec) -> Gpus | None:
    """GPUs that are asked for, and priced, apart from their machine."""
    if compute.accelerator and machine_type.startswith("n1-"):
        return Gpus(compute.accelerator, compute.accelerator_count)
    return None


def refuse_unsupported_gpus(compute: ComputeSpec) -> None:
    for machine_type in compute.machine_types if compute.backend == "gce" else []:
        if (gpus := gpus_of(machine_type, compute)) and _UNSUPPORTED.search(gpus.model):
            setting = "accelerator" if attached_gpus(machine_type, compute) else "machine_types"
            raise InputError(
                f"compute.{setting}: ONNX Runtime has no code for the {gpus.model} of {machine_type}. "
                "Use a T4, L4, A100, H100, H200 or RTX PRO 6000."
            )


def vcpus_of(machine_type: str) -> int | None:
    size = re.search(r"-(\d+)(g?)\b", machine_type)
    if size is None:
        return 2 if machine_type in ("e2-micro", "e2-small", "e2-medium") else None
    return int(size[1]) * (_VCPUS_PER_GPU.get(machine_type[: size.start()], 26) if size[2] else 1)


def with_disk_for(compute: ComputeSpec, model_bytes: int) -> ComputeSpec:
    """Settle the disk's size. A model may be on it three times: as it came, converted, and optimised."""
    return compute.model_copy(update={"disk_gb": compute.disk_gb or BASE_DISK_GB + math.ceil(3 * model_bytes / 2**30)})


def disk_gb_of(compute: ComputeSpec) -> int:
    return compute.disk_gb or BASE_DISK_GB


def boot_disk_type(machine_type: str) -> str:
    return "pd-balanced" if machine_type.partition("-")[0] in _PERSISTENT_DISK else "hyperdisk-balanced"
