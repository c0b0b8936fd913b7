"""Which rows an experiment reads."""

from typing import Annotated, Literal

from pydantic import Field

from wattrun.spec.values import AnyCase, Section, Several, Use


class DataSpec(Section):
    use = Use(shapes_results=True)

    uri: Annotated[str, Use(path=True, form="Data", title="Data URI")] = Field(min_length=1)
    """A file, folder or glob, local or `gs://`. `{date}` stands for the run's date."""
    columns: Several[str] = Field([])
    """The columns that the model reads."""
    id: str | None = None
    """A column to copy to the output. Absent: the source file and row number."""
    max_rejected_rows: Annotated[int, Use(shapes_results=False, form="Data")] = Field(0, ge=0)
    """The run fails if more rows than this cannot be read or make the model fail."""
    missing: AnyCase[Literal["reject", "nan"]] = "reject"
    """What to do with a row that lacks a number: reject it, or pass NaN to a model that expects gaps."""
    allow: Annotated[Several[str], Use(shapes_results=False, path=True)] = Field([])
    """Further folders or buckets that a manual trigger's `data_uri` may point into."""
