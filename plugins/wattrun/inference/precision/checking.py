"""Compare a variant's answers with those of the model as it was given, on the user's own rows."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from wattrun.errors import FatalError, count
from wattrun.inference.batching.budget import Budget
from wattrun.inference.loaded import LoadedModel
from wattrun.inference.pipeline import EncodedChunk, encode
from wattrun.inference.precision.runnable import Runnable
from wattrun.inference.predictor import Predictions, Predictor
from wattrun.inference.tasks.compare import differences
from wattrun.spec.sections.inference import InferenceSpec, Precision
from wattrun.store.records.results import Check

CALIBRATION_STRIDE = 4
"""Every fourth row calibrates int8, and the others check it."""
EXACT_ROWS = 4


def split(works: Sequence[EncodedChunk], *, calibration: bool) -> list[EncodedChunk]:
    parts = (replace(work, rows=work.rows[(work.rows % CALIBRATION_STRIDE == 0) == calibration]) for work in works)
    return [work for work in parts if len(work.rows)]


class Checker:
    def __init__(self, model: LoadedModel, works: Sequence[EncodedChunk], budget: Budget) -> None:
        self._model, self._budget = model, budget
        found = self._run(Runnable.own(model), works)
        good = [(work, answers) for work, answers in zip(works, found, strict=True) if answers.rows]
        self._works = [replace(work, rows=answers.in_order()[0]) for work, answers in good]
        self._expected = [answers for _, answers in good]
        self.rows = sum(len(work.rows) for work in self._works)

    def check(self, variant: Runnable, settings: InferenceSpec) -> Check:
        if not self.rows:
            raise FatalError("there are too few rows to check it on")
        errors = np.sort(self.errors(variant, self._model.task.errors))
        worst, error = errors[-1], errors[-1 - int(settings.outliers * len(errors))]
        return Check(
            rows=len(errors),
            worst_error=float(worst) if np.isfinite(worst) else None,
            error=float(error) if np.isfinite(worst) else None,
            outlier_rows=int((errors > settings.tolerance).sum()),
        )

    def errors(self, variant: Runnable, measure: Callable[[pa.Table, pa.Table], np.ndarray]) -> np.ndarray:
        pairs = zip(self._expected, self._run(variant, self._works), strict=True)
        return np.concatenate([wanted.errors(got, measure) for wanted, got in pairs])

    def _run(self, runnable: Runnable, works: Sequence[EncodedChunk]) -> list[Predictions]:
        given = runnable.predictor
        predictor = Predictor(
            given.provider, given.sessions, given.decoder.compared or given.decoder, given.constraints
        )

        def run(work: EncodedChunk) -> Predictions:
            same = runnable.encoder is self._model.encoder
            encoded = (work if same else encode(runnable.encoder, work.chunk)).encoded
            return predictor.answer(encoded, predictor.batches(encoded, work.rows, self._budget))

        with ThreadPoolExecutor(predictor.provider.threads) as pool:
            return list(pool.map(run, works))


def is_exact(model: LoadedModel, variant: Runnable, budget: Budget) -> bool:
    """Whether it differs from the model only by rounding, on the shortest and longest rows and some between."""

    def spread(work: EncodedChunk) -> EncodedChunk:
        lengths = work.encoded.lengths
        rows = work.rows if lengths is None else work.rows[np.argsort(lengths[work.rows])]
        return replace(work, rows=np.unique(rows[np.linspace(0, len(rows) - 1, EXACT_ROWS, dtype=int)]))

    works = [model.first] if model.task.reads == "images" else model.sample
    checker = Checker(model, [spread(work) for work in works if len(work.rows)], budget)
    return bool(checker.errors(variant, partial(differences, relative=True)).max() <= model.provider.rounding)


def describe(check: Check, settings: InferenceSpec) -> str:
    if check.worst_error is None:
        return f"some of the {count(check.rows, 'checked row')} got no answer that could be compared"
    found = f"its worst error on {count(check.rows, 'checked row')} is {check.worst_error:.2g}"
    past = f", with {check.outlier_rows} past the tolerance of {settings.tolerance:g}"
    return found + past if check.outlier_rows else found


def refusal(precision: Precision, check: Check, settings: InferenceSpec) -> str:
    return (
        f"The model cannot run in {precision}: {describe(check, settings)}. "
        "Set inference.precision to auto or fp32, or raise inference.tolerance or inference.outliers."
    )
