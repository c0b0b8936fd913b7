"""A worker's life: claim a share of the machine, start the meters, follow orders, and say how it ended."""

import logging
import math
import os
import signal
import time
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

# Time for the heartbeat to say that the worker has stalled, and on what.
STALL_GRACE_SECONDS = 20


@dataclass(frozen=True)
class WorkerArgs:
    vm: str
    group: str
    deadline: float
    booted: float
    lifeline: Path | None
    rank: int


def run_worker(folder: RunFolder, args: WorkerArgs) -> bool:
    def set_alarm(seconds: float) -> None:
        """The kernel ends the process, even if Python is stuck inside native code and Airflow is down."""
        signal.alarm(max(1, math.ceil(min(args.deadline - time.time(), seconds + STALL_GRACE_SECONDS))))

    set_alarm(math.inf)
    with Heartbeat(folder.status(args.vm), args.vm, args.booted, args.lifeline, set_alarm) as heartbeat:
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
    compute, attempt = plan.experiment.compute, folder.ledger.read(Ledger).attempt(args.group)
    folder.vm(args.vm).write(VmRecord.of(args.vm, attempt.group, compute.provisioning, args.booted))
    if not attempt.is_open:
        log.info("This VM's group has been given up.")
        return
    on_vm = compute.backend == "gce"
    workers = 1 if on_vm else len(plan.slot_rows)
    threads, gpus = max(1, usable_cores() // workers), _my_gpus(attempt.group, plan.experiment, args.rank, workers)
    # A VM's GPUs draw power whether or not the run uses them.
    meters = open_meters(gpus or (visible_gpus() if on_vm else []), vcpus=threads, whole_machine=on_vm)
    os.environ.update(CUDA_VISIBLE_DEVICES=",".join(gpus), OMP_NUM_THREADS=str(threads))
    with Recorder(args.vm, meters, folder.samples(args.vm)) as recorder:
        with recorder.window("warmup", plan.trials[0].key):
            from wattrun.inference.engine import Hardware
            from wattrun.worker.orders import follow_orders
            from wattrun.worker.shards import ShardRunner

        with closing(ShardRunner(folder, plan, args.vm, Hardware(threads, tuple(gpus)), recorder)) as runner:
            follow_orders(runner, heartbeat)


def _my_gpus(group: Group, experiment: Experiment, rank: int, workers: int) -> list[str]:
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
    return gpus[rank::workers] or [gpus[rank % len(gpus)]]
