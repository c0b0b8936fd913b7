"""Each VM's own power and cost over its whole life, step by step."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from wattrun.energy.accounting.device_power import DevicePower, device_powers
from wattrun.energy.accounting.phases import Floats, Steps, cut
from wattrun.energy.accounting.sharing import divide
from wattrun.energy.footprint import Rate, usd_per_hour
from wattrun.errors import FatalError
from wattrun.spec.experiment import Experiment
from wattrun.store.location import Location
from wattrun.store.records.samples import Segment, distinct_segments
from wattrun.store.records.shards import Receipt
from wattrun.store.records.vms import VmRecord


@dataclass
class Trace:
    life: VmRecord
    steps: Steps
    segments: list[Segment]
    draws: list[DevicePower]
    price: Rate
    warnings: list[str]
    watts: dict[str, Floats] = field(init=False)
    """This VM's part of its devices' power: by `measured` and `estimated`, and again by `cpu` and `gpu`."""
    hours: Floats = field(init=False)
    """This VM's part of the machine's time."""

    def __post_init__(self) -> None:
        self.watts = {name: np.zeros(len(self.steps.phase)) for name in ("measured", "estimated", "cpu", "gpu")}
        self.hours = self.steps.seconds / 3600


def trace_all(
    experiment: Experiment,
    lives: Sequence[VmRecord],
    receipts: Sequence[Receipt],
    samples: Callable[[str], Location],
) -> list[Trace]:
    own = defaultdict(list)
    for receipt in receipts:
        own[receipt.vm].append(receipt)
    folders = [samples(life.name) for life in lives]
    traces = []
    with ThreadPoolExecutor(1 if all(folder.is_local for folder in folders) else 32) as pool:
        for life, (segments, warnings) in zip(lives, pool.map(_read_segments, folders), strict=True):
            steps, price = cut(life, segments, own[life.name]), _price(experiment, life)
            drawn = device_powers(experiment, life, steps, segments)
            warnings += [warning for draw in drawn for warning in draw.warnings]
            traces.append(Trace(life, steps, segments, drawn, price, warnings))
    _share_out([trace for trace in traces if len(trace.steps.phase)])
    return traces


def _price(experiment: Experiment, vm: VmRecord) -> Rate:
    """An earlier try may have had other provisioning than the experiment has now."""
    compute = experiment.compute.model_copy(update={"provisioning": vm.provisioning})
    return usd_per_hour(experiment.model_copy(update={"compute": compute}), vm.zone, vm.machine_type)


def _read_segments(folder: Location) -> tuple[list[Segment], list[str]]:
    segments, warnings = [], []
    for place in distinct_segments(folder):
        try:
            segments.append(place.read(Segment))
        except FatalError as error:
            warnings.append(f"{error}. Its time is estimated.")
    return segments, warnings


def _share_out(traces: Sequence[Trace]) -> None:
    users = defaultdict(list)
    for trace in traces:
        for draw in trace.draws:
            owner = None if trace.life.is_local and draw.device.shared else trace.life
            users[owner, draw.device.id].append((trace, draw))
    for pairs in users.values():
        shares = divide([(trace.steps, draw.watts, draw.read) for trace, draw in pairs])
        for (trace, draw), (read, estimated) in zip(pairs, shares, strict=True):
            trace.watts["measured" if draw.device.measured else "estimated"] += read
            trace.watts["estimated"] += estimated
            trace.watts[draw.device.kind] += read + estimated
    if local := [trace for trace in traces if trace.life.is_local and trace.price.value is not None]:
        claims = [(trace.steps, np.ones_like(trace.hours), np.ones_like(trace.hours, bool)) for trace in local]
        for trace, (share, _) in zip(local, divide(claims), strict=True):
            trace.hours *= share
