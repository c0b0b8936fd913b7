"""What a run costs Airflow at 100 VMs: the real steps on a local store, with simulated VMs and workers."""

import json
import os
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from tests.support.clock import Clock
from tests.support.models import text_model, write_parquet
from tests.support.simulation import SimulatedCloud
from wattrun.spec.experiment import Experiment
from wattrun.spec.values import yesterday
from wattrun.steps.planning.plan import plan_run
from wattrun.steps.summary.finish import finish_run
from wattrun.steps.workers.search import GroupSearch
from wattrun.steps.workers.slot import Slot
from wattrun.steps.workers.teardown import delete_groups
from wattrun.store.location import Location

VMS, SHARD_ROWS, FILES_A_FOLDER = 100, 32_768, 10_000
STORE_CALLS = ("read_bytes", "write_bytes", "write_once", "names", "exists", "open")


@contextmanager
def measured(label):
    calls = Counter()

    def counting(name):
        real = getattr(Location, name)
        return lambda *args: calls.update([name]) or real(*args)

    with ExitStack() as patches:
        for name in STORE_CALLS:
            patches.enter_context(mock.patch.object(Location, name, counting(name)))
        started = time.perf_counter()
        yield
    print(f"  {label:<24}{time.perf_counter() - started:8.3f} s {calls.total():9,} store calls")


def experiment_of(folder, shards):
    """One input file a shard. They are hard links, so that billions of rows take no room."""
    for index in range(shards):
        file = folder / f"data/{index // FILES_A_FOLDER}/{index}.parquet"
        if index % FILES_A_FOLDER:
            os.link(file.with_stem(str(index - index % FILES_A_FOLDER)), file)
        else:
            write_parquet(file, {"text": ["bala kone"] * SHARD_ROWS})
    model, data = {"uri": str(text_model(folder / "model"))}, {"uri": str(folder / "data")}
    return Experiment(name="scale", model=model, data=data, compute={"size": VMS}, store=str(folder / "store"))


def run(folder, shards):
    print(f"{VMS} VMs, {shards:,} shards")
    experiment = experiment_of(folder, shards)
    with mock.patch("wattrun.steps.planning.inputs.usable_cores", return_value=VMS), measured("plan"):
        request = plan_run(experiment, "scale", "scale", yesterday(), None)
    with Clock(tick=20) as clock:
        cloud = SimulatedCloud(clock, request)
        cloud.shard_seconds, cloud.batches, run = 1, 1, cloud.context()
        search = GroupSearch.start(run)
        clock.sleep(100)
        with measured("wait_for_group"):
            vms = search.advance()
        slots = [Slot(run, number) for number in range(VMS)]
        with measured("start every infer task"):
            orders = [slot.assign() for slot in slots]
        clock.sleep(40)
        for vm in cloud.running:
            vm.heartbeat.publish()
        before = cloud.calls.total()
        with measured("poll every order once"):
            assert not any(slot.look(order).is_over for slot, order in zip(slots, orders, strict=True))
        print(f"  {'':<34} {cloud.calls.total() - before:9,} Compute calls")
        clock.run_until(lambda: not cloud.running)
        with measured("release and delete"):
            for slot, order in zip(slots, orders, strict=True):
                slot.conclude(order, slot.look(order))
            delete_groups(run)
        with measured("summarize"):
            summary = finish_run(run, None)
    assert (summary.status, summary.trials[0].rows) == ("success", shards * SHARD_ROWS), summary.error
    sizes = {"plan": request.model_dump_json(), "VM names": json.dumps(vms), "summary": summary.model_dump_json()}
    print("  XCom bytes:", ", ".join(f"{name} {len(text):,}" for name, text in sizes.items()))


def main():
    for shards in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            run(Path(folder), shards)
