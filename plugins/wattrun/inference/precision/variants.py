"""Make the variants of a model that suit a device, and check each on the CPU."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from wattrun.errors import FatalError, InputError
from wattrun.inference.batching.sizing import starting_budget
from wattrun.inference.graphs.graph import Graph, read_model
from wattrun.inference.graphs.rewrite import rewrite
from wattrun.inference.loaded import LoadedModel, Workload
from wattrun.inference.pipeline import EncodedChunk, encode
from wattrun.inference.precision.checking import Checker, describe, is_exact, split
from wattrun.inference.precision.convolutions import int8_convolutions, is_convolutional
from wattrun.inference.precision.extremes import extreme_rows, odd_rows
from wattrun.inference.precision.int8 import int8_graphs
from wattrun.inference.precision.runnable import Graphs, Runnable, encoder_of
from wattrun.inference.providers import Provider
from wattrun.inference.session import Feeds, explain
from wattrun.spec.sections.inference import Precision
from wattrun.store.records.results import Check, Preparation, Variant
from wattrun.store.records.shards import Shard

log = logging.getLogger(__name__)

MARGIN = 0.8
"""Rows that were not checked may be worse, so int8 aims for this share of the tolerance."""
HOPELESS = 4
"""More careful attempts are not made after one that is this many times the tolerance."""


class Converter:
    def __init__(self, model: LoadedModel, workload: Workload, target: Provider, shards: Sequence[Shard]) -> None:
        self._model, self._target, self._settings, self._shards = model, target, workload.inference, shards
        self._unchecked_rows = sum(shard.stands_for - shard.rows for shard in workload.sample)
        self._budget = starting_budget(model, workload.inference)
        self._base = Variant(device=target.device, precision="fp32")
        self._exact: Graph | None = None
        self._notes: list[str] = []

    def convert(self, graphs: Graphs) -> Preparation:
        asked = self._settings.precision
        exact = self._rewrite()
        if asked == "auto" and self._model.resolved.image:
            self._try_reduced_jpeg(exact)
        variants = []
        for precision in ("fp32", *self._target.precisions) if asked == "auto" else [asked]:
            try:
                variant, graph = self._make(precision, exact)
            except Exception as error:
                log.debug("%s failed.", precision, exc_info=True)
                problem = (
                    str(error).rstrip(".") if isinstance(error, FatalError) else f"converting failed ({explain(error)})"
                )
                if asked != "auto":
                    advice = "Set inference.precision to auto or fp32."
                    raise InputError(f"The model cannot run in {asked}: {problem}. {advice}") from None
                self._notes.append(f"{precision} was passed over: {problem}.")
            else:
                if graph or variant.reduced_jpeg or precision != "fp32":
                    variants.append(variant.but(graph=graph and graphs.save(graph)))
        return Preparation(variants=variants, notes=self._notes)

    def _rewrite(self) -> bytes | None:
        """The graph with the exact rewrites, unless they fail or change an answer."""
        model = self._model
        if model.task.reads == "numbers":
            return None
        variant = self._base.but(raw_pixels=bool(model.resolved.image))
        try:
            graph = Graph.load(model.graph, model.predictor.decoder.outputs)
            rewrite(graph, model, fewest_nodes=self._target.offloads and self._settings.precision != "int8")
            content = graph.model().SerializeToString()
            if is_exact(model, Runnable.of(model, variant, content), self._budget):
                self._base, self._exact = variant, graph
                return bytes(content)
        except Exception:
            log.debug("The graph is not rewritten.", exc_info=True)
        return None

    def _try_reduced_jpeg(self, exact: bytes | None) -> None:
        reduced, model = self._base.but(reduced_jpeg=True), self._model
        one, other = (encode(encoder_of(model, each), model.first.chunk).encoded for each in (self._base, reduced))
        name, rows = model.setup.inputs[0].name, model.first.rows[:, None]
        if all(np.array_equal(one.feeds(row)[name], other.feeds(row)[name]) for row in rows):
            return  # These rows have no large JPEG, so they could vouch for none.
        check = self._check(reduced, exact)
        if not check.passes(self._settings.outliers):
            self._notes.append(f"Decoding JPEGs at reduced size was passed over: {describe(check, self._settings)}.")
        else:
            self._base = reduced.but(check=check)

    def _make(self, precision: Precision, exact: bytes | None) -> tuple[Variant, bytes | None]:
        variant, settings = self._base.but(precision=precision), self._settings
        if precision in ("fp32", "tf32"):  # Only the GPU can tell what TF32 changes.
            return variant, exact
        careful = precision == "int8" and self._unchecked_rows and not settings.outliers
        aim = settings.tolerance * (MARGIN if careful else 1)
        kept: tuple[Check, bytes] | None = None
        for graph in self._int8() if precision == "int8" else [_fp16(self._exact or self._model.graph)]:
            check = self._check(variant, graph)
            if check.error is not None and check.error <= aim:
                return variant.but(check=check), graph
            if not kept or (check.passes(settings.outliers) and not kept[0].passes(settings.outliers)):
                kept = check, graph
            if check.error is None or check.error > HOPELESS * settings.tolerance:
                break
        assert kept
        if settings.precision == "auto":
            close = ", which leaves too little margin" * kept[0].passes(settings.outliers)
            raise FatalError(describe(kept[0], settings) + close)
        return variant.but(check=kept[0]), kept[1]

    def _int8(self) -> Iterator[bytes]:
        model, signed = self._model, self._target.signed_int8
        graph = self._exact or Graph.load(model.graph, model.predictor.decoder.outputs)
        if is_convolutional(graph) and not signed:
            return int8_convolutions(graph, self._calibration())
        graphs = int8_graphs(graph, self._calibration(), model.provider.threads, signed=signed)
        return (one.model().SerializeToString() for one in graphs)

    def _check(self, variant: Variant, graph: bytes | None) -> Check:
        return self._checker.check(Runnable.of(self._model, variant, graph), self._settings)

    def _calibration(self) -> list[Feeds]:
        model, encoder = self._model, encoder_of(self._model, self._base)
        works = split(model.sample + self._extremes, calibration=True) + (odd_rows(model) if self._tokenizes else [])
        pairs = ((encode(encoder, work.chunk).encoded, work.rows) for work in works)
        return [model.predictor.feeds(encoded, row) for encoded, rows in pairs for row in rows[:, None]]

    @cached_property
    def _checker(self) -> Checker:
        return Checker(self._model, split(self._model.sample, calibration=False) + self._extremes, self._budget)

    @cached_property
    def _extremes(self) -> list[EncodedChunk]:
        """A share of outliers is judged on a fair sample, and the worst error on one that has the extremes."""
        extremes = self._tokenizes and self._shards and self._unchecked_rows and not self._settings.outliers
        return extreme_rows(self._model, self._shards) if extremes else []

    @property
    def _tokenizes(self) -> bool:
        return self._model.task.reads == "text" and not self._model.spec.processor


def _fp16(graph: Graph | Path) -> bytes:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    model = graph.model() if isinstance(graph, Graph) else read_model(graph)
    with warnings.catch_warnings(action="ignore"):
        return bytes(convert_float_to_float16(model, keep_io_types=True).SerializeToString())
