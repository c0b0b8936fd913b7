"""One model on one machine, running shards."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, replace

from wattrun.errors import FatalError
from wattrun.inference.batching.budget import Budget
from wattrun.inference.batching.sizing import batch_rows, pace, starting_budget, tune
from wattrun.inference.loaded import LoadedModel, Workload
from wattrun.inference.memory import release_pages, use_steady_allocator
from wattrun.inference.pipeline import Finished, Pipeline
from wattrun.inference.precision.choice import Precisions
from wattrun.inference.providers import Cuda, Provider
from wattrun.inference.writer import ShardWriter
from wattrun.spec.sections.inference import Precision
from wattrun.store.location import Location
from wattrun.store.records.results import PrecisionChoice, ShardResult
from wattrun.store.records.shards import Shard

CHUNK_BYTES = 8 << 20
REPLAY_CHUNK_ROWS = 4096


@dataclass(frozen=True)
class Hardware:
    threads: int
    gpus: tuple[str, ...] = ()
    """The UUIDs in CUDA_VISIBLE_DEVICES. With none, the model runs on the CPU."""

    @property
    def provider(self) -> Provider:
        return Cuda(self.threads, len(self.gpus)) if self.gpus else Provider(self.threads)


def preflight(workload: Workload) -> list[str]:
    """Try the model on a few rows, on the CPU. Raises InputError if they do not fit together, and returns warnings."""
    loaded, inference, sample = LoadedModel(workload, Provider(1)), workload.inference, workload.sample
    loaded.reader.close()
    constraints, warnings = loaded.predictor.constraints, []
    if constraints.alone and sum(shard.stands_for for shard in sample) > 1:
        warnings.append(f"Rows run one at a time, which is slower, because {constraints.alone}.")
    if constraints.fixed_rows and inference.batch_size not in ("auto", constraints.fixed_rows):
        warnings.append(f"The model takes exactly {constraints.fixed_rows} row(s) at a time, whatever batch_size says.")
    return warnings


class Engine:
    """Load it, `propose` a tuning, `prepare` with the one that stands, then `run` shards one after another."""

    def __init__(self, workload: Workload, provider: Provider) -> None:
        use_steady_allocator()
        self._settings, self._allowed, self._provider = workload.inference, workload.data.max_rejected_rows, provider
        self._job_rows = sum(shard.stands_for for shard in workload.sample)
        self._model = LoadedModel(workload, provider)
        self._precision: Precision = "fp32"
        self._budget = self._starting_budget()
        self._precisions = Precisions(self._model, self._budget)

    def propose(self) -> PrecisionChoice:
        return self._precisions.choose(self._settings.precision, self._settings.tolerance)

    def prepare(self, tuning: PrecisionChoice) -> None:
        self._precision = tuning.precision
        predictor = self._model.predictor = self._precisions.adopt(tuning.precision)
        if self._settings.batch_size == "auto" and not predictor.constraints.most_rows:
            lane_rows = self._job_rows / (self._provider.devices if self._provider.offloads else self._provider.threads)
            self._budget = tune(predictor, self._model.first, self._budget, lane_rows, self._chunk_rows())
        if self._provider.offloads:
            # Kernels load and memory grows on the first full batch, which would else be counted as inference.
            warm_up = replace(self._budget, rows=min(self._budget.rows, self._job_rows))
            pace(predictor, self._model.first, warm_up, runs=len(predictor.sessions))

    def run(self, shard: Shard, output: Location, rejects: Location, on_rows: Callable[[int], None]) -> ShardResult:
        model, rate, replay = self._model, self._settings.request_rate, None
        pipeline = Pipeline(model.encoder, model.predictor, self._budget)
        with output.writing() as stream, closing(ShardWriter(stream, model.schema)) as writer, closing(pipeline):
            if rate:
                from wattrun.inference.serving.replay import Replay

                size = batch_rows(model.first, self._budget)
                replay = Replay(pipeline, rate, size, self._settings.max_wait_ms, seed=shard.index)
            chunks = model.reader.chunks(shard, self._chunk_rows())
            with closing((replay or pipeline).answers(chunks, on_rows)) as finished:
                self._write(finished, writer, pipeline)
            writer.write_rejects(rejects)
            if writer.rejected_rows > self._allowed:
                raise FatalError(
                    f"More rows were rejected than data.max_rejected_rows allows ({self._allowed}). "
                    f"The first is {writer.first_rejection}. They are listed in {rejects.uri}."
                )
            writer.flush()
        release_pages()
        return ShardResult(
            rows=writer.rows,
            rejected_rows=writer.rejected_rows,
            first_rejection=writer.first_rejection,
            truncated_rows=writer.truncated_rows,
            provider=self._provider.name,
            precision=self._precision,
            batch_limit=str(self._budget),
            latency=replay.latency() if replay else None,
        )

    def close(self) -> None:
        """Close the open file and free the device's memory."""
        self._model.reader.close()
        self._model.predictor.close()
        self._precisions.forget()

    def _write(self, finished: Iterator[Finished], writer: ShardWriter, pipeline: Pipeline) -> None:
        """Write each chunk while the next ones run, and stop once too many rows are bad."""
        writing: Future[None] | None = None
        rejected = 0
        for done in finished:
            if writing:
                writing.result()
            writing = pipeline.cpu.submit(writer.write, done.chunk, done.answers, done.truncated)
            if (rejected := rejected + len(done.answers.faults)) > self._allowed:
                break
        if writing:
            writing.result()

    def _starting_budget(self) -> Budget:
        size, most = self._settings.batch_size, self._model.predictor.constraints.most_rows
        if size != "auto":
            return Budget(rows=min(size, most or size))
        if most:
            return Budget(rows=most)
        return starting_budget(self._model.task.reads, self._model.first, self._provider.batch_scale)

    def _chunk_rows(self) -> int:
        """Enough rows to sort texts well and to make light work of a small model, in whole batches."""
        content, scale = self._model.task.reads, self._provider.chunk_scale
        if content == "text":
            rows = 2048 * scale
        elif content == "images":
            rows = 16 * scale
        else:
            rows = min(int(CHUNK_BYTES * scale / self._model.first.row_bytes), 32_768 * scale)
        if self._settings.request_rate:
            rows = min(rows, REPLAY_CHUNK_ROWS)
        batch = self._budget.rows if self._budget.by_rows else 1
        return max(rows // batch, 1) * batch
