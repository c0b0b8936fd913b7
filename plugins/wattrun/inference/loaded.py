"""A model that is loaded, fitted to the data's columns, and tried on real rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from wattrun.data.reading import ShardReader
from wattrun.errors import InputError
from wattrun.inference.batching.probe import learn_constraints
from wattrun.inference.pipeline import EncodedChunk, encode
from wattrun.inference.predictor import Predictions, Predictor
from wattrun.inference.providers import Provider
from wattrun.inference.session import Session
from wattrun.inference.tasks import task_of
from wattrun.inference.tasks.base import Setup
from wattrun.inference.tasks.processor import Processor
from wattrun.inference.writer import output_table
from wattrun.models.files import GRAPH, PROCESSOR
from wattrun.spec.sections.data import DataSpec
from wattrun.spec.sections.inference import InferenceSpec
from wattrun.spec.sections.model import ModelSpec
from wattrun.store.location import Location
from wattrun.store.records.shards import Reading, Shard


@dataclass(frozen=True)
class Workload:
    """One trial's model and settings, and the data that it runs over."""

    folder: Path
    """Holds the model's files."""
    model: ModelSpec
    inference: InferenceSpec
    data: DataSpec
    reading: Reading
    sample: Sequence[Shard]
    at: Callable[[str], Location]


class LoadedModel:
    def __init__(self, workload: Workload, provider: Provider) -> None:
        folder, spec, data, sample = workload.folder, workload.model, workload.data, workload.sample
        self.graph, self.spec, self.provider, self._sample = folder / GRAPH, spec, provider, sample
        self.task, sessions = task_of(spec), self.open(self.graph)
        self.reader = ShardReader(data, workload.reading, workload.at)
        setup = Setup(
            folder, spec, data, workload.reading, sessions[0].inputs, sessions[0].outputs, provider.token_step
        )
        own = Processor(folder / PROCESSOR, spec.processor) if spec.processor else None
        self.encoder = (own and own.encoder(setup.inputs)) or self.task.encoder(setup)
        decoder = (own and own.decoder(setup.outputs)) or self.task.decoder(setup)
        faults: list[str] = []
        for work in (work for shard in sample for work in self._read(shard)):
            constraints = learn_constraints(provider, sessions, decoder, work.encoded, work.rows)
            self.predictor = Predictor(provider, sessions, decoder, constraints)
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
        return [Session(graph, self.spec.uri, self.provider, device) for device in range(self.provider.devices)]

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
