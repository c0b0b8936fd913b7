"""An incremental run takes over the output of each input file that is as it was in the last green run."""

import logging
from concurrent.futures import ThreadPoolExecutor
from itertools import count as numbers

import pyarrow.parquet as pq

from wattrun.errors import count
from wattrun.spec.settings import settings_with
from wattrun.spec.values import for_date
from wattrun.store.layout import RunFolder
from wattrun.store.matching import Source
from wattrun.store.records.plan import FileIndex, FileShards, Plan, Reuse
from wattrun.store.records.shards import Shard
from wattrun.store.staging import digest

log = logging.getLogger(__name__)


def reuse_unchanged(plan: Plan, shards: list[Shard], folder: RunFolder) -> tuple[Plan, list[Shard]]:
    """Copy what can be reused into the folder, and return the shards that are left. Each shard is of one file."""
    key, trial = _key(plan), plan.trials[0].key
    last = folder.store.reusable(plan.experiment.name, key).find(FileIndex) or FileIndex(folder="", trial="", files=[])
    old = RunFolder(folder.root.at(last.folder))
    # `wattrun clean` may have been there.
    outputs, rejects = (set(place(last.trial).names() if last.files else ()) for place in (old.outputs, old.rejects))
    whole = (file for file in last.files if all(old.output(last.trial, n).name in outputs for n in file.shards))
    known = {file.source.name: file for file in whole}
    by_file: dict[Source, list[Shard]] = {}
    for shard in shards:
        by_file.setdefault(shard.parts[0].source, []).append(shard)

    files, left, copies, index = [], [], dict[int, int](), numbers()
    for source, cut in by_file.items():
        if (was := known.get(source.name)) and was.source.same_content(source):
            taken = [next(index) for _ in was.shards]
            copies.update(zip(taken, was.shards, strict=True))
        else:
            taken = [next(index) for _ in cut]
            left += [shard.but(index=number) for shard, number in zip(cut, taken, strict=True)]
        files.append(FileShards(source=source, rows=sum(shard.rows for shard in cut), shards=taken))

    def copy(number: int) -> int:
        """Returns how many of its rows were rejected."""
        folder.output(trial, number).clone_from(old.output(last.trial, copies[number]))
        if (listed := old.shard_rejects(last.trial, copies[number])).name not in rejects:
            return 0
        folder.shard_rejects(trial, number).clone_from(listed)
        with listed.open() as stream:
            return int(pq.read_metadata(stream).num_rows)

    # A try that was cut short here may have left copies that no longer belong.
    for place in (folder.outputs(trial), folder.rejects(trial)):
        place.remove_all()
    with ThreadPoolExecutor(16) as pool:
        rejected = sum(pool.map(copy, copies))
    rows = sum(file.rows for file in files) - sum(shard.rows for shard in left) - rejected
    folder.files.write(FileIndex(folder=folder.root.uri, trial=trial, files=files))
    log.info("Reusing %s of unchanged files.", count(rows, "row"))
    return plan.but(shards=next(index), reuse=Reuse(key=key, rows=rows, rejected_rows=rejected)), left


def _key(plan: Plan) -> str:
    """Everything that a file's answers depend on, but the file."""
    experiment, trial = plan.experiment, plan.trials[0]
    settings = [experiment.setting(dotted) for dotted in settings_with("shapes_results") if dotted != "data.uri"]
    model = trial.model_dump_json(include={"model", "inference", "model_hash"})
    reading = plan.reading.model_dump_json(exclude={"notes"})
    return digest(for_date(experiment.input_uri, plan.date), settings, model, reading, plan.code_hash)[:32]
