"""A model that is loaded, fitted to the data's columns, and tried on real rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from wattrun.data.reading import ShardReader
from wattrun.errors import InputError, WattrunError
from wattrun.inference.batching.probe import fixed_rows, learn_constraints
from wattrun.inference.pipeline import EncodedChunk, encode
from wattrun.inference.predictor import Predictions, Predictor
from wattrun.inference.providers import Provider
from wattrun.inference.session import Session, explain
from wattrun.inference.tasks import task_of
from wattrun.inference.tasks.base import Setup
from wattrun.inference.tasks.processor import Processor
from wattrun.inference.writer import output_table
from wattrun.models.files import PROCESSOR
from wattrun.models.graph import GRAPH, uneven_outputs
from wattrun.spec.sections.data import DataSpec
from wattrun.spec.sections.inference import InferenceSpec
from wattrun.spec.sections.model import ModelSpec
from wattrun.store.location import Location
from wattrun.store.records.models import Resolved
from wattrun.store.records.shards import Reading, Shard

EXAMPLE_ROWS = 4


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
    resolved: Resolved | None = None
    """What `plan` settled. Without it, loading the model settles it."""


class LoadedModel:
    def __init__(self, workload: Workload, provider: Provider) -> None:
        folder, spec, data = workload.folder, workload.model, workload.data
        self.graph, self.spec, self.provider, self._shards = folder / GRAPH, spec, provider, workload.sample
        self.task, sessions = task_of(spec), self.open(self.graph)
        if spec.processor:
            self.task = Processor(folder / PROCESSOR, spec.processor).within(self.task)
        self.reader = ShardReader(data, workload.reading, workload.at)
        self._encoded: dict[int, list[EncodedChunk]] = {}
        ports = sessions[0].inputs, sessions[0].outputs
        self.setup = Setup(folder, spec, data, workload.reading, *ports, provider.token_step)
        try:
            if workload.resolved:
                self.setup = replace(self.setup, resolved=workload.resolved)
                self.encoder = self.task.encoder(self.setup)
            else:
                self._resolve(_Sample(self, sessions[0]))
            self._find_first_answer(sessions)
        except BaseException:
            self.reader.close()
            raise

    @property
    def resolved(self) -> Resolved:
        return self.setup.resolved

    @property
    def sample(self) -> list[EncodedChunk]:
        return list(self.encoded_chunks())

    def open(self, graph: Path | bytes) -> list[Session]:
        return [Session(graph, self.spec.uri, self.provider, device) for device in range(self.provider.devices)]

    def sample_values(self) -> Iterator[pa.Table]:
        return (chunk.values for shard in self._shards for chunk in self.reader.chunks(shard, shard.rows))

    def encoded_chunks(self) -> Iterator[EncodedChunk]:
        """The sample, read only as far as it is needed."""
        for index, shard in enumerate(self._shards):
            if index not in self._encoded:
                self._encoded[index] = [encode(self.encoder, chunk) for chunk in self.reader.chunks(shard, shard.rows)]
            yield from self._encoded[index]

    def no_answer(self, faults: Sequence[str]) -> InputError:
        return InputError(
            f"{self.spec.uri} gave no answer for any of {len(faults)} sample row(s) of "
            f"{self._shards[0].parts[0].source.name}. The first: {faults[0]}. Check model.task and data.columns."
        )

    def _resolve(self, sample: _Sample) -> None:
        """The inputs come first, because the outputs are judged by what the model gives for real rows."""
        self.setup = replace(self.setup, resolved=self.task.encoder.resolve(self.setup, sample))
        self.encoder = self.task.encoder(self.setup)
        resolved = self.task.decoder.resolve(self.setup, sample).but(uneven_outputs=uneven_outputs(self.setup.folder))
        self.setup = replace(self.setup, resolved=resolved)
        for name in self.spec.model_dump(exclude_defaults=True):
            if getattr(resolved, name, True) is None:
                using = f"model.processor and {self.spec.uri}" if self.spec.processor else self.spec.uri
                raise InputError(f"model.{name} has no effect on {self.spec.task} with {using}. Take it out.")

    def _find_first_answer(self, sessions: Sequence[Session]) -> None:
        decoder, uneven = self.task.decoder(self.setup), self.resolved.uneven_outputs or ()
        faults: list[str] = []
        for work in self.encoded_chunks():
            constraints = learn_constraints(self.provider, sessions, decoder, work.encoded, work.rows, uneven)
            self.predictor = Predictor(self.provider, sessions, decoder, constraints)
            answers = self._try(work)
            if answers.rows:
                self.first = replace(work, rows=work.rows[~np.isin(work.rows, list(answers.faults))])
                """The first sample rows, less those known to be bad."""
                self.schema = _checked(output_table(work.chunk, answers).schema)
                return
            faults += (work.faults | answers.faults).values()
        raise self.no_answer(faults)

    def _try(self, work: EncodedChunk) -> Predictions:
        """Run rows until one has an answer. A processor's types may vary from row to row, so it gets them all."""
        answers = Predictions()
        for row in range(len(work.rows)):
            answers.add(self.predictor.answer(work.encoded, [work.rows[row : row + 1]]))
            if answers.rows and not self.spec.processor:
                break
        return answers


@dataclass(frozen=True)
class _Sample:
    model: LoadedModel
    session: Session

    def values(self) -> Iterator[pa.Table]:
        return self.model.sample_values()

    def outputs(self, name: str) -> list[np.ndarray]:
        found: list[np.ndarray] = []
        faults: list[str] = []
        for work in self.model.encoded_chunks():
            faults += work.faults.values()
            for row in work.rows:
                try:
                    feeds = work.encoded.feeds(np.full(fixed_rows(self.session) or 1, row))
                    value = np.asarray(self.session.run(feeds, [name])[0])
                    lines = len(next(iter(feeds.values())))
                    found.append(value[0, ...] if value.shape[:1] == (lines,) else value)
                except WattrunError:
                    raise
                except Exception as error:
                    faults.append(explain(error))
                if len(found) == EXAMPLE_ROWS:
                    return found
        if not found:
            raise self.model.no_answer(faults)
        return found


def _checked(schema: pa.Schema) -> pa.Schema:
    for name in schema.names:
        if schema.names.count(name) > 1:
            advice = "Take it out of data.id or data.keep, or rename it in the file."
            raise InputError(f"The output would have two columns named {name}. {advice}")
    return schema
