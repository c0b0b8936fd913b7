"""A worker's life: claim a share of the machine, start the meters, follow orders, and say how it ended."""

import logging
import os
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from wattrun.compute.cores import usable_cores
from wattrun.energy.meters import open_meters, visible_gpus
from wattrun.energy.recorder import Recorder
from wattrun.errors import FatalError, WattrunError, describe
from wattrun.spec.experiment import Experiment
from wattrun.spec.machines import gpus_of
from wattrun.store.layout import RunFolder
from wattrun.store.records.groups import Group, Ledger
from wattrun.store.records.plan import Plan
from wattrun.store.records.vms import VmRecord
from wattrun.worker.heartbeat import Heartbeat

log = logging.getLogger("wattrun.worker")


@dataclass(frozen=True)
class WorkerArgs:
    vm: str
    group: str | None
    booted: float
    lifeline: Path | None
    rank: int
    workers: int


def run_worker(folder: RunFolder, args: WorkerArgs) -> bool:
    with Heartbeat(folder.status(args.vm), args.vm, args.booted, args.lifeline) as heartbeat:
        try:
            _work(folder, args, heartbeat)
        except SystemExit:
            log.info("Told to stop.")
        except Exception as error:
            log.error(describe(error), exc_info=not isinstance(error, WattrunError))
            heartbeat.update(state="failed", error=describe(error), fatal=isinstance(error, FatalError))
            return False
        heartbeat.update(state="stopped")
    return True


def _work(folder: RunFolder, args: WorkerArgs, heartbeat: Heartbeat) -> None:
    plan = folder.plan.read(Plan)
    threads = max(1, usable_cores() // args.workers)
    ledger = folder.ledger.read(Ledger)
    group = (ledger.attempt(args.group) if args.group else ledger.attempts[-1]).group
    folder.vm(args.vm).write(VmRecord.of(args.vm, group, plan.experiment.compute.provisioning, args.booted))
    gpus = _my_gpus(group, plan.experiment, args)
    on_vm = plan.experiment.compute.backend == "gce"
    # A VM's GPUs draw power whether or not the run uses them.
    meters = open_meters(gpus or (visible_gpus() if on_vm else []), vcpus=threads, whole_machine=on_vm)
    os.environ.update(CUDA_VISIBLE_DEVICES=",".join(gpus), OMP_NUM_THREADS=str(threads))
    with Recorder(args.vm, meters, folder.samples(args.vm)) as recorder:
        with recorder.window("warmup", plan.trials[0].key):
            from wattrun.inference.engine import Hardware
            from wattrun.worker.orders import follow_orders
            from wattrun.worker.shards import ShardRunner

        with closing(ShardRunner(folder, plan, args.vm, Hardware(threads, tuple(gpus)), recorder)) as runner:
            runner.load(plan.trials[0])
            heartbeat.update(state="ready")
            follow_orders(runner, heartbeat)


def _my_gpus(group: Group, experiment: Experiment, args: WorkerArgs) -> list[str]:
    compute, device = experiment.compute, experiment.inference.device
    if device == "cpu":
        return []
    gpus = visible_gpus()
    if compute.backend == "gce":
        wanted = gpus_of(group.machine_type, compute) is not None
    else:
        wanted = bool(gpus) and any(distributions(name="onnxruntime-gpu"))
    if not wanted and device == "auto":
        return []
    if not gpus:
        raise FatalError("This run needs a GPU, and the NVIDIA driver shows none. Check that the driver is installed.")
    return gpus[args.rank :: args.workers] or [gpus[args.rank % len(gpus)]]
