"""Settle which output column is judged and what each label means, and then read both as arrays."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import dropwhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wattrun.data.arrays import is_list, to_numpy, whole
from wattrun.data.cells import to_numbers
from wattrun.errors import InputError
from wattrun.quality.metrics import Metric
from wattrun.spec.sections.data import DataSpec
from wattrun.store.records.plan import Grading

EXPECTED, GROUP = "expected", "group"
"""The output's copies of `evaluate.label` and `evaluate.group`."""
MAX_CLASSES = 100_000


def answers_in(output: pa.Schema, data: DataSpec) -> pa.Schema:
    """The columns that come from the model. They follow those that are copied from the input."""
    copied = (len(data.id) or 2) + len(data.keep)
    return pa.schema(dropwhile(lambda field: field.name in (EXPECTED, GROUP), list(output)[copied:]))


def label_columns(answers: pa.Schema) -> list[str]:
    return [field.name for field in answers if not (pa.types.is_floating(field.type) or pa.types.is_nested(field.type))]


def settle_grading(
    setting: str, metric: Metric, answers: pa.Schema, stated: str | None, classes: Sequence[str], labels: pa.Array
) -> Grading:
    """`classes` are the model's own, if it names them, and `labels` the distinct values of the label column."""
    named = label_columns(answers)
    numbers = [field.name for field in answers if pa.types.is_floating(field.type)]
    odds = [field.name for field in answers if _holds_odds(field.type)]
    if stated and stated not in answers.names:
        raise InputError(f"evaluate.answer is {stated}, and the output has {', '.join(answers.names)}.")
    fitting = {"labels": named, "numbers": numbers, "odds": numbers or odds, "either": named or numbers}[metric.judges]
    if stated and stated in {"odds": numbers + odds, "either": named + numbers}.get(metric.judges, fitting):
        fitting = [stated]
    if len(fitting) != 1 or stated not in (None, *fitting):
        advice = "Set evaluate.answer to one of them." if fitting else "Choose another evaluate.metric."
        raise InputError(f"{metric.name} fits {', '.join(fitting) or 'none'} of {', '.join(answers.names)}. {advice}")
    answer = fitting[0]
    # A classifier's `score` is the probability of whichever label won.
    winner = "label" if answer == "score" and "label" in named and len(classes) > 1 else None
    if metric.judges == "odds":
        if len(classes) > 2:
            raise InputError(f"roc_auc needs two classes, and the model has {len(classes)}. Use accuracy or f1.")
        classes = classes if len(classes) == 2 else ["0", "1"]
    elif answer in numbers:
        if winner:
            raise InputError(
                f"{metric.name} does not suit a classifier, whose score is that of its label. Use accuracy."
            )
        _as_numbers(labels)
        return Grading(metric=setting, answer=answer)
    if len(labels) > MAX_CLASSES:
        raise InputError(f"evaluate.label has over {MAX_CLASSES:,} different values, so they are not classes.")
    texts = [text for text in labels.cast(pa.string()).to_pylist() if text and text.strip()]
    if not classes:
        classes = sorted(set(map(_plain, texts)))
        if not pa.types.is_string(answers.field(answer).type) and not all(
            name.lstrip("-").isdigit() for name in classes
        ):
            raise InputError(f"The model answers with class numbers, and the labels are {_listed(texts)}. Number them.")
    return Grading(metric=setting, answer=answer, classes=[*classes], truths=_match(texts, classes), winner=winner)


def read_graded(
    grading: Grading, tables: Iterable[pa.Table], *, by_name: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The labels, answers and groups of the labelled rows. Groups are numbered, as are classes unless `by_name`."""
    # Two classes may share a name, and an output cannot tell them apart.
    classes, groups = {name: code for code, name in enumerate(dict.fromkeys(grading.classes))}, dict[str, int]()
    truths = {text: classes[grading.classes[index]] for text, index in grading.truths.items()}

    def class_of(text: str) -> int:
        return classes[text] if text in classes else classes.setdefault(_plain(text), len(classes))

    parts: list[list[np.ndarray]] = []
    for table in tables:
        labels, answer = whole(table[EXPECTED]), whole(table[grading.answer])
        expected = _coded(labels, lambda text: truths.get(text, -1)) if grading.truths else _as_numbers(labels)
        if pa.types.is_nested(answer.type):
            found = to_numpy(pc.list_element(answer, 1) if is_list(answer.type) else answer.field(1))
        else:
            found = to_numpy(answer) if pa.types.is_floating(answer.type) else _coded(answer, class_of)
        if grading.winner:
            found = np.where(_coded(whole(table[grading.winner]), class_of) == 1, found, 1 - found)
        columns = [expected, found]
        if GROUP in table.column_names:
            columns.append(_coded(whole(table[GROUP]), lambda text: groups.setdefault(text, len(groups))))
        known = expected >= 0 if grading.truths else ~np.isnan(expected)
        parts.append([column[known] for column in columns])
    expected, found, *grouped = map(np.concatenate, zip(*parts, strict=True))
    if by_name and classes:
        expected, found = (np.array([*classes], object)[codes] for codes in (expected, found))
    return expected, found, grouped[0] if grouped else None


def _as_numbers(labels: pa.Array) -> np.ndarray:
    """NaN where a row has no label."""
    numbers = to_numbers(labels)
    odd = (label for label in labels.filter(numbers.is_null()).drop_null().to_pylist() if str(label).strip())
    if (label := next(odd, None)) is not None:
        raise InputError(f"This metric needs numbers, and evaluate.label holds {label!r:.40}.")
    return np.where(to_numpy(numbers.is_null()), np.nan, to_numpy(numbers))


def _match(labels: Sequence[str], classes: Sequence[str]) -> dict[str, int]:
    """All labels are read in one way: as the classes' names, as those in another spelling, or as their numbers."""
    loose = {_plain(name): code for code, name in enumerate(classes)}
    readings: list[tuple[Callable[[str], str], dict[str, int]]] = [
        (str, {name: code for code, name in enumerate(classes)}),
        (_plain, loose if len(loose) == len(classes) else {}),
        (_plain, {str(code): code for code in range(len(classes))}),
    ]
    for spell, codes in readings:
        if labels and all(spell(label) in codes for label in labels):
            return {label: codes[spell(label)] for label in labels}
    raise InputError(
        f"The labels are {_listed(labels) or 'all empty'}, and the model's classes are {_listed(classes)}. "
        "Use the classes' names or their numbers from 0, or rename the classes with model.labels."
    )


def _plain(label: str) -> str:
    word = label.strip().casefold()
    with suppress(ValueError):
        word = str(int(word.removesuffix(".0")))
    return {"false": "0", "true": "1"}.get(word, word)


def _coded(values: pa.Array, code_of: Callable[[str], int]) -> np.ndarray:
    encoded = values.cast(pa.string()).fill_null("").dictionary_encode()
    codes = [*map(code_of, encoded.dictionary.to_pylist())]
    return np.asarray(np.take(np.array(codes, np.int32), to_numpy(encoded.indices)))


def _holds_odds(kind: pa.DataType) -> bool:
    return bool(pa.types.is_nested(kind) and pa.types.is_floating(kind.field(0).type))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(name[:40] for name in sorted(names)[:20]) + (", ..." if len(names) > 20 else "")
