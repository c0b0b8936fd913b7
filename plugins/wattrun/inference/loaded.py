"""A model that is loaded, fitted to the data's columns, and tried on real rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from wattrun.data.reading import ShardReader
from wattrun.errors import InputError
from wattrun.inference.batching.probe import learn_constraints
from wattrun.inference.pipeline import EncodedChunk, encode
from wattrun.inference.predictor import Predictions, Predictor
from wattrun.inference.session import Session
from wattrun.inference.tasks.choose import choose_task
from wattrun.inference.tasks.decoders import plain_columns
from wattrun.inference.writer import output_table
from wattrun.models.files import GRAPH
from wattrun.spec.sections.inference import DataSpec, ModelSpec
from wattrun.store.location import Location
from wattrun.store.records.shards import Shard


class LoadedModel:
    def __init__(
        self,
        folder: Path,
        spec: ModelSpec,
        data: DataSpec,
        gpus: int,
        sample: Sequence[Shard],
        at: Callable[[str], Location],
    ) -> None:
        self.graph, self.spec, self._gpus, self._sample = folder / GRAPH, spec, gpus, sample
        sessions = self.open(self.graph)
        self.reader = ShardReader(data, spec.task, sample[0].parts[0].source, at)
        self.encoder, decoder = choose_task(folder, spec, data, self.reader.columns, sessions[0])
        # A confident score hides what the logits show.
        by_logits = spec.task.endswith("classification") and not spec.processor
        logits = [port for port in sessions[0].outputs if port.name in decoder.outputs]
        probed = plain_columns(logits, tabular=False) if by_logits else decoder
        faults: list[str] = []
        for work in (work for shard in sample for work in self._read(shard)):
            self.predictor = Predictor(sessions, decoder, learn_constraints(sessions, probed, work.encoded, work.rows))
            answers = self._try(work)
            if answers.rows:
                self.first = replace(work, rows=work.rows[~np.isin(work.rows, list(answers.faults))])
                """The first sample rows, less those known to be bad."""
                self.schema = _checked(output_table(work.chunk, answers).schema)
                return
            faults += (work.faults | answers.faults).values()
        self.reader.close()
        raise InputError(
            f"{spec.uri} gave no answer for any of {len(faults)} sample row(s) of {sample[0].parts[0].source.name}. "
            f"The first: {faults[0]}. Check model.task and data.columns."
        )

    def open(self, graph: Path | bytes) -> list[Session]:
        """A session for each GPU, or one that all the CPU's threads share."""
        return [Session(graph, gpu, self.spec.uri) for gpu in [*range(self._gpus)] or [None]]

    @cached_property
    def sample(self) -> list[EncodedChunk]:
        return [work for shard in self._sample for work in self._read(shard)]

    def _read(self, shard: Shard) -> list[EncodedChunk]:
        return [encode(self.encoder, chunk) for chunk in self.reader.chunks(shard, shard.rows)]

    def _try(self, work: EncodedChunk) -> Predictions:
        """Run rows until one has an answer. A processor's types may vary from row to row, so it gets them all."""
        answers = Predictions()
        for row in range(len(work.rows)):
            answers.add(self.predictor.answer(work.encoded, [work.rows[row : row + 1]]))
            if answers.rows and not self.spec.processor:
                break
        return answers


def _checked(schema: pa.Schema) -> pa.Schema:
    for name in schema.names:
        if schema.names.count(name) > 1:
            raise InputError(f"The output would have two columns named {name}. Set data.id to another column.")
    return schema
