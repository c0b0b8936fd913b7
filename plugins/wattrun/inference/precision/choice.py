"""On a worker, settle which of the variants that `plan` made will run."""

import platform
import sys
from collections.abc import Sequence
from functools import cached_property

from wattrun.errors import FatalError, InputError, count
from wattrun.inference.batching.sizing import WORTHWHILE_GAIN, batch_rows, pace, starting_budget
from wattrun.inference.loaded import LoadedModel
from wattrun.inference.precision.checking import Checker, describe, refusal, split
from wattrun.inference.precision.runnable import Graphs, Runnable
from wattrun.spec.sections.inference import InferenceSpec, Precision
from wattrun.store.records.results import Check, PrecisionChoice, Preparation, Variant

_LIBRARIES = {"onnxruntime": "onnxruntime", "numpy": "numpy", "tokenizers": "tokenizers", "pillow": "PIL"}


def fastest(speedups: dict[Precision, float]) -> Precision:
    """Another precision has to be clearly quicker than fp32."""
    scores: dict[Precision, float] = {"fp32": 1 + WORTHWHILE_GAIN, **speedups}
    return max(scores, key=scores.__getitem__)


class Contest:
    def __init__(self, model: LoadedModel, settings: InferenceSpec, prepared: Preparation, graphs: Graphs) -> None:
        self._model, self._settings, self._prepared, self._graphs = model, settings, prepared, graphs
        self._variants = {one.precision: one for one in prepared.variants if one.device == model.provider.device}
        self._budget = starting_budget(model, settings)
        self._opened: dict[Precision, Runnable] = {}
        self._checks: dict[Precision, Check | None] = {}
        self._notes = list(prepared.notes)

    def choose(self) -> PrecisionChoice:
        settings, asked = self._settings, self._settings.precision
        if asked in ("auto", "fp32"):
            usable = [precision for precision in self._variants if self._is_usable(precision)]
            precision = fastest(self._race(usable))
            own = precision not in usable
        elif asked in self._variants:
            precision, own = asked, False
        else:
            raise InputError(f"The model runs on {self._model.provider}, for which {asked} was not prepared.")
        check = None if own else self._check(precision)
        within = check is None or check.passes(settings.outliers)
        if check and not within and not self._prepared.in_sweep:
            raise InputError(refusal(precision, check, settings))
        return PrecisionChoice(
            precision=precision,
            worst_error=check.worst_error if check else None,
            within_tolerance=within,
            own_graph=own,
            notes=self._notes,
            libraries=_versions(),
        )

    def adopt(self, choice: PrecisionChoice) -> tuple[Precision, Runnable]:
        """The precision that runs, and its model. The others are freed."""
        own = choice.own_graph or choice.precision not in self._variants
        chosen = Runnable.own(self._model) if own else self._open(choice.precision)
        self.close(keep=chosen)
        return "fp32" if own else choice.precision, chosen

    def close(self, keep: Runnable | None = None) -> None:
        for runnable in [Runnable.own(self._model), *self._opened.values()]:
            if not keep or runnable.predictor is not keep.predictor:
                runnable.predictor.close()

    def _is_usable(self, precision: Precision) -> bool:
        try:
            self._open(precision)
            check = self._check(precision)
        except FatalError as error:
            self._notes.append(f"The converted {precision} graph was passed over: {error}")
            return False
        return check is None or check.passes(self._settings.outliers)

    def _check(self, precision: Precision) -> Check | None:
        """`plan` had only a CPU, so a device with arithmetic of its own is checked again."""
        if precision not in self._checks:
            variant = self._variants[precision]
            check = variant.check
            if self._model.provider.offloads and self._checker.rows:
                found = self._checker.check(self._open(precision), self._settings)
                check = found if check or precision != "fp32" or found.outlier_rows else None
            if check:
                self._notes.append(f"{_name(variant)}: {describe(check, self._settings)}.")
            self._checks[precision] = check
        return self._checks[precision]

    @cached_property
    def _checker(self) -> Checker:
        return Checker(self._model, split(self._model.sample, calibration=False), self._budget)

    def _race(self, usable: Sequence[Precision]) -> dict[Precision, float]:
        speedups: dict[Precision, float] = {}
        if others := [precision for precision in usable if precision != "fp32"]:
            exact = self._open("fp32") if "fp32" in usable else Runnable.own(self._model)
            baseline = pace(exact.predictor, exact.first, self._budget)
            batch = count(batch_rows(exact.first, self._budget), "row")
            for name in others:
                speedups[name] = baseline / pace(self._open(name).predictor, self._open(name).first, self._budget)
                speed = f"{speedups[name]:.2f} times as fast in {name} as in fp32"
                self._notes.append(f"On a warm-up batch of {batch}, the model alone was {speed}.")
        return speedups

    def _open(self, precision: Precision) -> Runnable:
        if precision not in self._opened:
            variant = self._variants[precision]
            graph = self._graphs.fetch(variant.graph) if variant.graph else None
            self._opened[precision] = Runnable.of(self._model, variant, graph)
        return self._opened[precision]


def _name(variant: Variant) -> str:
    return variant.precision + " with JPEGs decoded at reduced size" * variant.reduced_jpeg


def _versions() -> dict[str, str]:
    loaded = {name: sys.modules[module].__version__ for name, module in _LIBRARIES.items() if module in sys.modules}
    return {"python": platform.python_version(), **loaded}
