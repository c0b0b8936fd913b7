"""How long the accounts of a large run take.

python benchmarks/energy_accounting.py [--vms 100] [--receipts 100000]
"""

import argparse
import tempfile
import time

from wattrun.energy.accounting.accounts import account
from wattrun.spec.experiment import Experiment
from wattrun.store.location import Location
from wattrun.store.records.results import ShardResult
from wattrun.store.records.samples import Device, Segment, Series, Window, segment_name
from wattrun.store.records.shards import Receipt
from wattrun.store.records.vms import VmRecord

DEVICES = [
    Device(id="cpu", kind="cpu", source="CPU.", measured=False, idle_watts=3, full_watts=15),
    Device(id="GPU-0", kind="gpu", source="GPU.", measured=True, shared=True, idle_watts=8, full_watts=72),
]
RESULT = ShardResult(rows=1000, provider="CUDAExecutionProvider", precision="fp32")
SHARDS_A_SEGMENT = 100


def record(folder: Location, vm: str, began: float, shards: int) -> list[Receipt]:
    """A worker that takes 3 s a shard, and is sampled each second."""
    windows = [
        Window(phase="inference", trial="t", shard=shard, start=began + 3 * shard, end=began + 3 * shard + 2.9)
        for shard in range(shards)
    ]
    for first in range(0, shards, SHARDS_A_SEGMENT):
        own = windows[first : first + SHARDS_A_SEGMENT]
        times = [own[0].start + second for second in range(3 * len(own) + 1)]
        readings = {name: [50] * 3 * len(own) for name in ("joules", "polled_joules", "memory_bytes", "busy_percent")}
        series = [Series(device=device, times=times, **readings) for device in DEVICES]
        segment = Segment(vm=vm, start=times[0], end=times[-1], series=series, windows=own)
        (folder / segment_name(began, first, first)).write(segment)
    return [
        Receipt(trial="t", shard=one.shard, vm=vm, started=one.start, ended=one.end, result=RESULT) for one in windows
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vms", type=int, default=100)
    parser.add_argument("--receipts", type=int, default=100_000)
    options = parser.parse_args()
    experiment = Experiment(name="scale", model={"uri": "model.onnx"}, data={"uri": "rows"})
    shards, now = options.receipts // options.vms, time.time()
    with tempfile.TemporaryDirectory() as folder:
        root, began = Location(folder), {f"vm-{at}": now + at / 137 for at in range(options.vms)}
        receipts = [receipt for vm, start in began.items() for receipt in record(root / vm, vm, start, shards)]
        places = {"VMs": ("us-central1-a", "g2-standard-4"), "local workers on one GPU": ("local", "local")}
        for name, (zone, kind) in places.items():
            lives = [
                VmRecord(
                    name=vm, group="g", zone=zone, machine_type=kind, start=start - 60, end=start + 3 * shards + 10
                )
                for vm, start in began.items()
            ]
            wall, cpu = time.perf_counter(), time.process_time()
            account(experiment, lives, receipts, lambda vm: root / vm)
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            print(f"{options.vms} {name}, {len(receipts):,} receipts: {wall:.1f} s, {cpu:.1f} CPU s")


if __name__ == "__main__":
    main()
