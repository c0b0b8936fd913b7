"""Choose a precision by checking it against fp32 on the user's own rows."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from wattrun.errors import FatalError
from wattrun.inference.batching.budget import Budget
from wattrun.inference.batching.sizing import WORTHWHILE_GAIN, pace
from wattrun.inference.loaded import LoadedModel
from wattrun.inference.pipeline import EncodedChunk
from wattrun.inference.predictor import Predictions, Predictor
from wattrun.spec.sections.inference import Precision
from wattrun.store.records.results import PrecisionChoice

CALIBRATION_STRIDE = 4
"""Every fourth sample row calibrates int8, and the others check it."""


@dataclass(frozen=True)
class Check:
    precision: Precision
    error: float = np.inf
    speedup: float = 0
    problem: str | None = None

    def __str__(self) -> str:
        found = f"worst error {self.error:.2g}, {self.speedup:.2f} times the speed of fp32"
        return f"{self.precision}: {self.problem or found}"


def decide(checks: Sequence[Check], asked: Precision | Literal["auto"], tolerance: float, rows: int) -> PrecisionChoice:
    notes = [f"{check} (checked on {rows} rows)" for check in checks]
    passed = [check for check in checks if check.error <= tolerance]
    if asked == "auto":
        passed = [check for check in passed if check.speedup > 1 + WORTHWHILE_GAIN]
    elif not passed:
        verdict = checks[0].problem or f"its worst error is {checks[0].error:.2g}, and the tolerance is {tolerance:g}"
        raise FatalError(f"The model cannot run in {asked}: {verdict}. Set inference.precision to auto or fp32.")
    best = max(passed, key=lambda check: check.speedup, default=None)
    return PrecisionChoice(
        precision=best.precision if best else "fp32", worst_error=best.error if best else None, notes=notes
    )


class Precisions:
    """The model's conversions. Every worker has the same sample, and so makes the same ones."""

    def __init__(self, model: LoadedModel, budget: Budget) -> None:
        self._model, self._budget = model, budget
        self._made: dict[Precision, Predictor] = {"fp32": model.predictor}

    def choose(self, asked: Precision | Literal["auto"], tolerance: float) -> PrecisionChoice:
        if asked == "fp32":
            return PrecisionChoice(precision="fp32")
        useful = self._model.provider.precisions
        held_out = [work for work in self._split(calibration=False) if len(work.rows)]
        expected = self._run(self._made["fp32"], held_out)
        held_out = [work for work, answers in zip(held_out, expected, strict=True) if answers.rows]
        expected = [answers for answers in expected if answers.rows]
        checks = [self._check(name, held_out, expected) for name in (useful if asked == "auto" else [asked])]
        return decide(checks, asked, tolerance, sum(len(work.rows) for work in held_out))

    def adopt(self, precision: Precision) -> Predictor:
        """This precision's predictor. The others are freed."""
        chosen = self._made[precision] if precision in self._made else self._convert(precision)
        self._made.pop(precision, None)
        self.forget()
        self._made[precision] = chosen
        return chosen

    def forget(self) -> None:
        while self._made:
            self._made.popitem()[1].close()

    def _check(self, precision: Precision, held_out: Sequence[EncodedChunk], expected: Sequence[Predictions]) -> Check:
        if not held_out:
            return Check(precision, problem="there are too few rows to check it on")
        try:
            predictor = self._made[precision] = self._convert(precision)
        except FatalError as error:
            return Check(precision, problem=str(error).rstrip("."))
        pairs = zip(expected, self._run(predictor, held_out), strict=True)
        worst = max(wanted.worst_error(got, self._model.task.errors) for wanted, got in pairs)
        paces = [pace(each, self._model.first, self._budget) for each in (self._made["fp32"], predictor)]
        return Check(precision, worst, paces[0] / paces[1])

    def _convert(self, precision: Precision) -> Predictor:
        from wattrun.inference.precision import convert

        model, exact, provider = self._model, self._made["fp32"], self._model.provider
        if precision == "fp16":
            return Predictor(provider, model.open(convert.to_fp16(model.graph)), exact.decoder, exact.constraints)
        rows = exact.constraints.fixed_rows or 1
        feeds = [work.encoded.feeds(np.full(rows, row)) for work in self._split(calibration=True) for row in work.rows]
        graph = convert.to_int8(model.graph, feeds, provider.threads, signed=provider.signed_int8)
        # Padding changes the last bits of a sum, and rounding to 8 bits can turn that into a visible difference.
        return Predictor(provider, model.open(graph), exact.decoder, replace(exact.constraints, pads=provider.offloads))

    def _split(self, *, calibration: bool) -> list[EncodedChunk]:
        return [
            replace(work, rows=work.rows[(work.rows % CALIBRATION_STRIDE == 0) == calibration])
            for work in self._model.sample
        ]

    def _run(self, predictor: Predictor, works: Sequence[EncodedChunk]) -> list[Predictions]:
        def run(work: EncodedChunk) -> Predictions:
            return predictor.answer(work.encoded, predictor.batches(work.encoded, work.rows, self._budget))

        with ThreadPoolExecutor(predictor.provider.threads) as pool:
            return list(pool.map(run, works))
