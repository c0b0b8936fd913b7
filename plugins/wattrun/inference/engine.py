"""One model on one machine, running shards."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial

from wattrun.data.reading import Chunk
from wattrun.errors import FatalError
from wattrun.inference.batching.sizing import batch_rows, chunk_rows, pace, starting_budget, tune
from wattrun.inference.loaded import LoadedModel, Workload
from wattrun.inference.memory import release_pages, use_steady_allocator
from wattrun.inference.pipeline import Finished, Pipeline
from wattrun.inference.precision.choice import Contest
from wattrun.inference.precision.runnable import Graphs, Runnable
from wattrun.inference.providers import Provider, on_the_cpu, provider_of
from wattrun.inference.waiting import Laps
from wattrun.inference.writer import ShardWriter
from wattrun.spec.sections.inference import Precision
from wattrun.store.location import Location
from wattrun.store.records.results import PrecisionChoice, Preparation, ShardResult
from wattrun.store.records.shards import Shard

OnRows = Callable[[int], None]


@dataclass(frozen=True)
class Hardware:
    threads: int
    gpus: tuple[str, ...] = ()
    """The UUIDs in CUDA_VISIBLE_DEVICES. With none, the model runs on the CPU."""

    @property
    def provider(self) -> Provider:
        return provider_of("gpu" if self.gpus else "cpu", self.threads, len(self.gpus))


class Engine:
    """Load it, `propose` a precision, `adopt` the one that stands, then `run` shards one after another."""

    def __init__(self, workload: Workload, provider: Provider, prepared: Preparation, graphs: Graphs) -> None:
        use_steady_allocator()
        self._settings, self._allowed = workload.inference, workload.data.max_rejected_rows
        self._job_rows = sum(shard.stands_for for shard in workload.sample)
        self._model, notes = _load(workload, provider)
        self._running = Runnable.own(self._model)
        self._precision: Precision = "fp32"
        self._budget = starting_budget(self._model, self._settings)
        self._contest = Contest(self._model, self._settings, prepared.but(notes=prepared.notes + notes), graphs)
        self._writing = ThreadPoolExecutor(1, "wattrun-write")
        self._pipeline: Pipeline | None = None
        self._upcoming: Shard | None = None

    @property
    def provider(self) -> Provider:
        return self._model.provider

    def propose(self) -> PrecisionChoice:
        return self._contest.choose()

    def adopt(self, choice: PrecisionChoice) -> None:
        self._precision, self._running = self._contest.adopt(choice)
        predictor, first, provider = self._running.predictor, self._running.first, self.provider
        if self._settings.batch_size == "auto" and not predictor.constraints.most_rows:
            lane_rows = self._job_rows / (provider.devices if provider.offloads else provider.threads)
            self._budget = tune(predictor, first, self._budget, lane_rows, self._chunk_rows())
        if provider.offloads:
            # Kernels load and memory grows on the first full batch, which would else be counted as inference.
            warm_up = replace(self._budget, rows=min(self._budget.rows, self._job_rows))
            pace(predictor, first, warm_up, runs=len(predictor.sessions))

    def run(
        self, shard: Shard, output: Location, rejects: Location, on_rows: OnRows, upcoming: Shard | None = None
    ) -> Callable[[], ShardResult]:
        """Answer the shard's rows, and start reading the upcoming one's.

        The output exists only once the function that this returns has been called, which any thread may do.
        """
        rate, replay = self._settings.request_rate, None
        with ExitStack() as files, ExitStack() as on_failure:
            writer = ShardWriter(files.enter_context(output.writing()), self._model.schema)
            files.callback(writer.close)
            on_failure.callback(self._stop)
            if rate:
                from wattrun.inference.serving.replay import Replay

                pipeline, size = self._restart(), batch_rows(self._running.first, self._budget)
                replay = Replay(pipeline, rate, size, self._settings.max_wait_ms, seed=shard.index)
                finished = replay.answers(self._chunks(shard), on_rows)
            else:
                finished = self._expecting(shard, upcoming).answers(shard.rows, on_rows)
            with closing(finished):
                writing = self._write(finished, writer, rejects)
            on_failure.pop_all()
            result = ShardResult(
                rows=0,
                truncated_rows=None if self._running.first.encoded.truncated is None else 0,
                provider=self.provider.name,
                precision=self._precision,
                batch_limit=str(self._budget),
                latency=replay.latency() if replay else None,
                **(self._laps.lap() if self.provider.offloads and not replay else {}),
            )
            return partial(_finish, files.pop_all(), writing, writer, rejects, result)

    @property
    def writing(self) -> AbstractContextManager[None]:
        """Time spent in here between shards is put down to writing."""
        return self._laps.waits["writing"]

    def close(self) -> None:
        """Close the open file and free the device's memory."""
        self._stop()
        self._writing.shutdown()
        self._model.reader.close()
        self._contest.close()

    def _expecting(self, shard: Shard, upcoming: Shard | None) -> Pipeline:
        if not (pipeline := self._pipeline) or shard != self._upcoming:
            pipeline = self._restart()
            pipeline.expect(self._chunks(shard))
        if upcoming:
            pipeline.expect(self._chunks(upcoming))
        self._upcoming = upcoming
        return pipeline

    def _restart(self) -> Pipeline:
        self._stop()
        predictor = self._running.predictor
        self._pipeline = Pipeline(self._running.encoder, predictor, self._budget)
        self._laps = Laps(list(predictor.busy.values()), self._pipeline.waits)
        return self._pipeline

    def _stop(self) -> None:
        """Drop whatever was read ahead, and wait until no thread is at work on it."""
        if self._pipeline:
            self._pipeline.close()
            self._writing.submit(release_pages).result()
        self._pipeline = None

    def _write(self, finished: Iterator[Finished], writer: ShardWriter, rejects: Location) -> Future[None] | None:
        """Write each chunk while the next ones run, and stop once too many rows are bad."""
        writing: Future[None] | None = None
        rejected = 0
        for done in finished:
            if writing:
                with self.writing:
                    writing.result()
            writing = self._writing.submit(writer.write, done.chunk, done.answers, done.truncated)
            if (rejected := rejected + len(done.answers.faults)) > self._allowed:
                writing.result()
                writer.write_rejects(rejects)
                raise FatalError(
                    f"More rows were rejected than data.max_rejected_rows allows ({self._allowed}). "
                    f"The first is {writer.first_rejection}. They are listed in {rejects.uri}."
                )
        return writing

    def _chunks(self, shard: Shard) -> Iterator[Chunk]:
        return self._model.reader.chunks(shard, self._chunk_rows())

    def _chunk_rows(self) -> int:
        return chunk_rows(self._model, self._settings, self._budget)


def _load(workload: Workload, provider: Provider) -> tuple[LoadedModel, list[str]]:
    """A graph that the device would leave to the CPU is run, and reported, as a CPU's."""
    model = LoadedModel(workload, provider)
    if not (operator := provider.leaves_to_the_cpu(model.predictor.sessions[0].placement())):
        return model, []
    model.reader.close()
    model.predictor.close()
    note = on_the_cpu(operator, workload.inference)
    return LoadedModel(workload, Provider(provider.threads)), [note]


def _finish(
    files: ExitStack, writing: Future[None] | None, writer: ShardWriter, rejects: Location, result: ShardResult
) -> ShardResult:
    with files:
        if writing:
            writing.result()
        writer.write_rejects(rejects)
        writer.flush()
    release_pages()
    return result.but(
        rows=writer.rows,
        rejected_rows=writer.rejected_rows,
        first_rejection=writer.first_rejection,
        truncated_rows=None if result.truncated_rows is None else writer.truncated_rows,
    )
