"""Compare a variant's answers with those of the model as it was given, on the user's own rows."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from wattrun.errors import count
from wattrun.inference.batching.budget import Budget
from wattrun.inference.loaded import LoadedModel
from wattrun.inference.pipeline import EncodedChunk, encode
from wattrun.inference.precision.runnable import Runnable
from wattrun.inference.predictor import Predictions, Predictor
from wattrun.spec.sections.inference import InferenceSpec, Precision
from wattrun.store.records.results import Check

CALIBRATION_STRIDE = 4
"""Every fourth row calibrates int8, and the others check it."""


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

    def check(self, variant: Runnable, tolerance: float) -> Check:
        pairs = zip(self._expected, self._run(variant, self._works), strict=True)
        errors = np.concatenate([wanted.errors(got, self._model.task.errors) for wanted, got in pairs])
        worst = float(errors.max()) if np.isfinite(errors).all() else None
        return Check(rows=len(errors), worst_error=worst, outlier_rows=int((errors > tolerance).sum()))

    def _run(self, runnable: Runnable, works: Sequence[EncodedChunk]) -> list[Predictions]:
        given = runnable.predictor
        predictor = Predictor(given.provider, given.sessions, given.decoder, given.constraints)

        def run(work: EncodedChunk) -> Predictions:
            same = runnable.encoder is self._model.encoder
            encoded = (work if same else encode(runnable.encoder, work.chunk)).encoded
            return predictor.answer(encoded, predictor.batches(encoded, work.rows, self._budget))

        with ThreadPoolExecutor(predictor.provider.threads) as pool:
            return list(pool.map(run, works))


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
