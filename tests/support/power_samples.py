"""Samples and receipts of made-up workers, whose energy can be worked out by hand."""

from itertools import pairwise

from wattrun.energy.accounting.accounts import account
from wattrun.spec.experiment import Experiment
from wattrun.store.records.results import ShardResult
from wattrun.store.records.samples import Device, Segment, Series, Window, segment_name
from wattrun.store.records.shards import Receipt
from wattrun.store.records.vms import VmRecord

T0 = 1_700_000_000  # In November 2023.
CPU = Device(id="cpu", kind="cpu", source="CPU.", measured=False, idle_watts=2, full_watts=10)
GPU = Device(id="GPU-a", kind="gpu", source="GPU.", measured=True, shared=True, idle_watts=8, full_watts=72)


def experiment(**settings):
    return Experiment(name="test", model={"uri": "m.onnx"}, data={"uri": "rows"}, **settings)


def life(name, start, end, zone="local", machine_type="local", **more):
    return VmRecord(name=name, group="g", zone=zone, machine_type=machine_type, start=T0 + start, end=T0 + end, **more)


def window(phase, start, end, shard=None, trial="t"):
    return Window(phase=phase, trial=trial, shard=shard, start=T0 + start, end=end and T0 + end)


def receipt(vm, shard, start, end, trial="t"):
    result = ShardResult(rows=1, provider="CPUExecutionProvider", precision="fp32")
    return Receipt(trial=trial, shard=shard, vm=vm, started=T0 + start, ended=T0 + end, result=result)


def series(device, start, watts, polled=None):
    """A reading each second."""
    return Series(
        device=device,
        times=[T0 + start + second for second in range(len(watts) + 1)],
        joules=watts,
        polled_joules=polled or [None] * len(watts),
        memory_bytes=[1000 + second for second in range(len(watts))],
        busy_percent=[50 if device.kind == "gpu" else None] * len(watts),
    )


def write_segment(root, vm, all_series, windows=()):
    start, end = all_series[0].times[0], all_series[0].times[-1]
    segment = Segment(vm=vm, start=start, end=end, series=all_series, windows=list(windows))
    (root / vm / segment_name(start, 0, 0)).write(segment)


def accounts_of(root, lives, receipts=(), **settings):
    return account(experiment(**settings), lives, receipts, lambda vm: root / vm)


def area(timeline):
    points = zip(pairwise(timeline.times), timeline.measured_watts, timeline.estimated_watts, strict=False)
    return sum((end - start) * ((measured or 0) + (estimated or 0)) for (start, end), measured, estimated in points)
