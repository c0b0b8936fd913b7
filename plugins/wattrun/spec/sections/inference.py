"""How the model is run over the rows."""

from typing import Annotated, Literal

from pydantic import Field

from wattrun.spec.values import AnyCase, Section, Use

Precision = Literal["fp32", "tf32", "fp16", "int8"]


class InferenceSpec(Section):
    use = Use(swept=True, shapes_results=True, form="Inference")

    batch_size: AnyCase[Literal["auto"] | Annotated[int, Field(ge=1, le=1_000_000)]] = "auto"
    """The most rows in a batch, or `auto` to find a good size for the device and model."""
    precision: AnyCase[Literal[Precision, "auto"]] = "fp32"
    """`fp32` is exact. `auto` takes the fastest way that is within the tolerance. `tf32` needs a GPU."""
    tolerance: float = Field(0.005, ge=0)
    """The error allowed against fp32: 1 - cosine for embeddings, else the change in a probability or other value."""
    outliers: float = Field(0, ge=0, lt=1)
    """The share of the checked rows that may pass the tolerance."""
    request_rate: Annotated[float | None, Use(form="Live requests")] = Field(None, gt=0)
    """Replay the rows as live requests at this many a second, and report latency."""
    max_wait_ms: Annotated[float, Use(form="Live requests", title="Max wait (ms)")] = Field(0, ge=0)
    """How long a live request may wait for its batch to fill."""
    device: Annotated[AnyCase[Literal["auto", "cpu", "gpu"]], Use(swept=False, form="")] = "auto"
    """`auto` uses the GPU where the machine has one. A run that asked for a GPU never falls back to the CPU."""
