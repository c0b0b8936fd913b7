"""What an experiment computes: the model, the data and how they meet."""

from typing import Annotated, Literal

from pydantic import Field

from wattrun.spec.values import AnyCase, Section, Several

Task = Literal["text-embedding", "text-classification", "image-classification", "tabular", "tensors"]
Precision = Literal["fp32", "fp16", "int8"]


class ModelSpec(Section):
    uri: str = Field(min_length=1)
    """The ONNX file: a path, `gs://BUCKET/PATH` or `hf://OWNER/REPO/PATH`."""
    task: AnyCase[Task] = "text-embedding"
    """How rows become the model's inputs, and its outputs become columns."""
    max_length: int | None = Field(None, ge=1)
    """Texts are cut to this many tokens. Absent: the model's own limit."""
    pooling: AnyCase[Literal["mean", "cls", "max", "last"]] | None = None
    """How token vectors become one embedding. Absent: what the model's config says, else mean."""
    normalize: bool | None = None
    """Scale embeddings to length 1. Absent: yes, unless the model's `modules.json` leaves that step out."""
    processor: str | None = None
    """A Python file with your own pre- and post-processing. It travels with the run."""


class DataSpec(Section):
    uri: str = Field(min_length=1)
    """A file, folder or glob, local or `gs://`. `{date}` stands for the run's date."""
    columns: Several[str] = Field([])
    """The columns that the model reads."""
    id: str | None = None
    """A column to copy to the output. Absent: the source file and row number."""
    max_rejected_rows: int = Field(0, ge=0)
    """The run fails if more rows than this cannot be read or make the model fail."""
    missing: AnyCase[Literal["reject", "nan"]] = "reject"
    """What to do with a row that lacks a number: reject it, or pass NaN to a model that expects gaps."""
    allow: Several[str] = Field([])
    """Further folders or buckets that a manual trigger's `data_uri` may point into."""


class InferenceSpec(Section):
    batch_size: AnyCase[Literal["auto"] | Annotated[int, Field(ge=1, le=1_000_000)]] = "auto"
    """The most rows in a batch, or `auto` to find a good size for the device and model."""
    precision: AnyCase[Literal[Precision, "auto"]] = "fp32"
    """`fp32` is exact. `auto` takes the fastest precision that is within the tolerance."""
    tolerance: float = Field(0.005, ge=0)
    """The worst error allowed against fp32: 1 - cosine for embeddings, else absolute difference."""
    request_rate: float | None = Field(None, gt=0)
    """Replay the rows as live requests at this many a second, and report latency."""
    max_wait_ms: float = Field(0, ge=0)
    """How long a live request may wait for its batch to fill."""
    device: AnyCase[Literal["auto", "cpu", "gpu"]] = "auto"
    """`auto` uses the GPU where the machine has one. A run that asked for a GPU never falls back to the CPU."""
