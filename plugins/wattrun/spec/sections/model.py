"""Which model runs, and how."""

from typing import Annotated, Literal

from pydantic import Field

from wattrun.spec.values import AnyCase, Section, Use

TaskName = Literal[
    "text-embedding",
    "text-similarity",
    "text-classification",
    "rerank",
    "image-embedding",
    "image-classification",
    "tabular",
    "tensors",
]
"""Each has a file of the same name in `inference/tasks/`."""

Pooling = Literal["mean", "cls", "max", "last"]
Activation = Literal["softmax", "sigmoid", "none"]


class ModelSpec(Section):
    use = Use(swept=True, shapes_results=True)

    uri: Annotated[str, Use(path=True)] = Field(min_length=1)
    """An ONNX file, or a folder with one or with safetensors: a path, `gs://BUCKET/PATH` or `hf://OWNER/REPO`."""
    task: Annotated[AnyCase[TaskName], Use(swept=False)] = "text-embedding"
    """How rows become the model's inputs, and its outputs become columns."""
    max_length: Annotated[int | None, Use(form="Inference")] = Field(None, ge=1)
    """Texts are cut to this many tokens. Absent: the limit in the model's files."""
    prompt: str | tuple[str, str] | None = None
    """Put before each text; a list of two for pairs. Absent: the model's default prompt, if it has one."""
    pooling: AnyCase[Pooling] | None = None
    """How token vectors become one embedding. Absent: what the model's files say."""
    normalize: bool | None = None
    """Scale embeddings to length 1. Absent: for texts, unless the model's `modules.json` leaves that step out."""
    output: str | None = None
    """Which of the graph's outputs to use, when several would fit."""
    activation: AnyCase[Activation] | None = None
    """What turns a classifier's or reranker's output into scores. Absent: what its graph and config say."""
    labels: Annotated[str | tuple[str, ...] | None, Use(path=lambda value: isinstance(value, str))] = None
    """A classifier's class names in order, or a file with one on each line. Absent: those in its config."""
    top_k: int = Field(1, ge=1)
    """Above 1, a classifier also writes its best classes in the list columns `labels` and `scores`."""
    processor: Annotated[str | None, Use(path=True)] = None
    """A Python file with your own pre- and post-processing. It travels with the run."""
