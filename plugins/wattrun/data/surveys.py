"""Check every input file, and settle what is read from it."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from wattrun.data.columns import FAULT, ROW, Names, Request, is_text, plain
from wattrun.data.finding import LEAVE_OUT, format_of
from wattrun.data.formats.files import open_rows
from wattrun.errors import InputError, count
from wattrun.store.location import Location
from wattrun.store.matching import Source
from wattrun.store.records.shards import Copied, Reading

SAMPLE_SEED = 0


@dataclass(frozen=True)
class Survey:
    source: Source
    rows: int
    row_bytes: float = 0
    group_rows: int = 1
    features: Sequence[str] = ("image",)
    copied: dict[str, pa.DataType] = field(default_factory=dict)
    stored: Sequence[str] = ()
    """The file's own names of all the columns that are read."""
    notes: Sequence[str] = ()
    faults: int = 0
    first_fault: str = ""


def survey_all(sources: Sequence[Source], request: Request, scratch: Location) -> list[Survey]:
    """The files that have rows to run. Text files and samples are copied into `scratch`."""
    is_local = all(scratch.at(source.uri).is_local for source in sources)

    def each[T](work: Callable[[T], Survey], items: Iterable[T]) -> list[Survey]:
        with ThreadPoolExecutor(4 if is_local else 16) as pool:
            return [survey for survey in pool.map(work, items) if survey.rows]

    def among_others(source: Source) -> Survey:
        try:
            return _survey(source, request, scratch)
        except InputError as error:
            if len(sources) == 1 or not source.name.endswith((".json", ".txt")) or LEAVE_OUT in str(error):
                raise
            raise InputError(f"{error} If it is not data, {LEAVE_OUT}.") from None

    if any(format_of(source.uri) == "image" for source in sources):
        surveys = [_survey_image(source, request) for source in sources]
    else:
        surveys = each(among_others, sources)
    ends, limit = np.cumsum([0, *(survey.rows for survey in surveys)]), request.data.limit
    if limit and limit < ends[-1]:
        rows = np.sort(np.random.default_rng(SAMPLE_SEED).choice(ends[-1], limit, replace=False))
        picks = zip(surveys, ends, np.split(rows, np.searchsorted(rows, ends[1:-1])), strict=False)
        surveys = each(lambda pick: _only(*pick, scratch), [(one, rows - at) for one, at, rows in picks if len(rows)])
    if (faults := sum(survey.faults for survey in surveys)) > (allowed := request.data.max_rejected_rows):
        first = next(survey for survey in surveys if survey.faults)
        raise InputError(
            f"{count(faults, 'row')} cannot be read, and data.max_rejected_rows allows {allowed}. "
            f"The first is in {first.source.name}: {first.first_fault}. Mend the file, or raise that setting."
        )
    return surveys


def settle_reading(surveys: Sequence[Survey], request: Request) -> Reading:
    first = surveys[0]
    for survey in (survey for survey in surveys if survey.features != first.features):
        if odd := sorted(set(map(plain, survey.features)) ^ set(map(plain, first.features))):
            raise InputError(
                f"Only one of {first.source.name} and {survey.source.name} has the column {odd[0]}. "
                "Set data.columns to those that the model reads."
            )
    copied = [
        Copied(name=name, column=column, type=_common_type(column, surveys, is_id=name in request.data.id))
        for name, column in request.copied.items()
    ]
    return Reading(columns=list(first.features), copied=copied, notes=[note for one in surveys for note in one.notes])


def _survey(source: Source, request: Request, scratch: Location) -> Survey:
    original, survey = source, Survey(source, 0, features=())
    if format_of(source.uri) in ("csv", "jsonl"):
        from wattrun.data.formats.copies import copy_as_parquet

        if not (copied := copy_as_parquet(source, request, scratch)):
            return survey
        source, findings = copied
        survey = Survey(source, 0, **findings.model_dump(exclude={"format_version"}))
    with closing(open_rows(source, scratch.at(source.uri))) as file:
        if not file.rows:
            return survey
        features = survey.features or list(request.features(file.schema, source))
        names, types = Names(file.schema.names, original), dict(zip(file.schema.names, file.schema.types, strict=True))
        own = {column: names.find_written(column) for column in request.copied.values()}
        wanted = {*names.find_each(features), *own.values(), FAULT, ROW}
        survey = replace(
            survey,
            rows=file.rows,
            row_bytes=file.row_bytes,
            group_rows=max(file.starts[1] if len(file.starts) > 1 else file.rows, 1),
            features=features,
            copied={column: types.get(name, pa.string()) for column, name in own.items()},
            stored=[name for name in types if name in wanted],
        )
    return _only(survey, np.delete(np.arange(survey.rows), source.deleted), scratch) if source.deleted else survey


def _only(survey: Survey, rows: np.ndarray, scratch: Location) -> Survey:
    """A copy spares the workers from decoding the rows in between, which would be billed and timed."""
    if len(rows) in (0, survey.rows):
        return replace(survey, rows=len(rows))
    from wattrun.data.formats.copies import copy_rows

    source, stored = copy_rows(survey.source, rows, survey.stored, scratch), list(dict.fromkeys([*survey.stored, ROW]))
    return replace(survey, source=source, rows=len(rows), group_rows=1, stored=stored, faults=0)


def _survey_image(source: Source, request: Request) -> Survey:
    if format_of(source.uri) != "image":
        raise InputError(f"{source.uri} lies among image files. Leave it out with a glob such as **/*.jpg.")
    if stated := [name for name in request.stated(source) if name != "image" or name in request.copied.values()]:
        raise InputError(
            f"Image files are known by their names, and have no column {stated[0]}. Take it out of the settings, "
            f"or put the files in folders named {stated[0]}=VALUE."
        )
    return Survey(source, 1, copied=dict.fromkeys(request.copied.values(), pa.string()))


def _common_type(column: str, surveys: Sequence[Survey], is_id: bool) -> str | None:
    files = {survey.copied[column]: survey.source.name for survey in surveys}
    if len(files) == 1:
        return None
    kinds = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in files if kind != pa.null()]
    if all(map(pa.types.is_boolean, kinds)):
        return "bool"
    if all(map(pa.types.is_signed_integer, kinds)):
        return "int64"
    if all(pa.types.is_integer(kind) or is_text(kind) for kind in kinds):
        return "string"
    if not is_id and all(pa.types.is_signed_integer(kind) or pa.types.is_floating(kind) for kind in kinds):
        return "float64"
    if not is_id and all(pa.types.is_primitive(kind) or is_text(kind) for kind in kinds):
        return "string"
    found = ", ".join(f"{kind} in {name}" for kind, name in files.items())
    raise InputError(f"The column {column} has types that do not mix: {found}. Write it the same way in every file.")
