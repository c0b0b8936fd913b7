"""Which rows an experiment reads."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from wattrun.spec.values import AnyCase, Section, Several, Use


class DataSpec(Section):
    use = Use(shapes_results=True)

    uri: Annotated[str, Use(path=True, form="Data", title="Data URI")] = Field(min_length=1)
    """A file, folder or glob, local or `gs://`. `{date}` stands for the run's date."""
    columns: Several[str] = Field([])
    """The columns that the model reads, in its order. Needed wherever more than one choice would fit."""
    id: Annotated[Several[str], BeforeValidator(lambda value: value or [])] = Field([])
    """The column or columns that name a row in the output. Absent: the source file and row number."""
    keep: Several[str] = Field([])
    """Further columns to copy to the output, as they are."""
    limit: Annotated[int | None, Use(form="Data")] = Field(None, ge=1)
    """Run only this many rows: a sample from across the files, the same each time."""
    quoting: AnyCase[Literal["auto", "double", "none"]] = "auto"
    """Whether quotes in CSV and TSV enclose fields (`double`) or are only text (`none`). `auto` refuses if in doubt."""
    totals: bool | None = None
    """Whether a CSV file's last row totals the others, and so is left out. Absent: refused if in doubt."""
    max_rejected_rows: Annotated[int, Use(shapes_results=False, form="Data")] = Field(0, ge=0)
    """The run fails if more rows than this cannot be read or make the model fail."""
    missing: AnyCase[Literal["reject", "nan"]] = "reject"
    """What to do with a row that lacks a feature: reject it, or pass NaN (or an empty category) to the model."""
    allow: Annotated[Several[str], Use(shapes_results=False, path=True)] = Field([])
    """Further folders or buckets that a manual trigger's `data_uri` may point into."""
