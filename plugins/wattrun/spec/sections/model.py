"""Which model runs, and how."""

from typing import Annotated, Literal

from pydantic import Field

from wattrun.spec.values import AnyCase, Section, Use

TaskName = Literal["text-embedding", "text-classification", "image-classification", "tabular", "tensors"]
"""Each has a file of the same name in `inference/tasks/`."""


class ModelSpec(Section):
    use = Use(swept=True, shapes_results=True)

    uri: Annotated[str, Use(path=True)] = Field(min_length=1)
    """The ONNX file: a path, `gs://BUCKET/PATH` or `hf://OWNER/REPO/PATH`."""
    task: Annotated[AnyCase[TaskName], Use(swept=False)] = "text-embedding"
    """How rows become the model's inputs, and its outputs become columns."""
    max_length: Annotated[int | None, Use(form="Inference")] = Field(None, ge=1)
    """Texts are cut to this many tokens. Absent: the model's own limit."""
    pooling: AnyCase[Literal["mean", "cls", "max", "last"]] | None = None
    """How token vectors become one embedding. Absent: what the model's config says, else mean."""
    normalize: bool | None = None
    """Scale embeddings to length 1. Absent: yes, unless the model's `modules.json` leaves that step out."""
    processor: Annotated[str | None, Use(path=True)] = None
    """A Python file with your own pre- and post-processing. It travels with the run."""
