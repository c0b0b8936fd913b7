"""What a Compute Engine machine type is made of."""

from dataclasses import dataclass

from wattrun.spec.sections.compute import ComputeSpec


@dataclass(frozen=True)
class Gpus:
    model: str
    """Compute Engine's accelerator name, such as `nvidia-l4`."""
    count: float
    """Below 1 for a slice of a board."""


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
}
# Every newer family boots from Hyperdisk.
_PERSISTENT_DISK = {"a2", "c2", "c2d", "c3", "c3d", "e2", "f1", "g1", "g2", "m1", "m2", "n1", "n2", "n2d", "t2a", "t2d"}


def gpus_of(machine_type: str, compute: ComputeSpec) -> Gpus | None:
    """The GPUs that one VM of this type gets, or None for a CPU-only machine."""
    family, shape, size, *_ = [*machine_type.split("-"), "", ""]
    if family == "n1" and compute.accelerator:
        return Gpus(compute.accelerator, compute.accelerator_count)
    model = _BUNDLED.get("g2-standard" if family == "g2" else f"{family}-{shape}")
    if model is None or not size.removesuffix("g").isdigit():
        return None
    if family == "g2":
        return Gpus(model, {"24": 2, "48": 4, "96": 8}.get(size, 1))
    return Gpus(model, int(size.removesuffix("g")) / (48 if family == "g4" else 1))


def boot_disk_type(machine_type: str) -> str:
    return "pd-balanced" if machine_type.partition("-")[0] in _PERSISTENT_DISK else "hyperdisk-balanced"
