"""Start a worker, and make sure that it ends."""

import argparse
import logging
import math
import os
import signal
import sys
import time
from pathlib import Path

from wattrun.store.layout import RunFolder
from wattrun.store.location import Location
from wattrun.worker.boot import WorkerArgs, run_worker


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m wattrun.worker")
    parser.add_argument("run_uri")
    parser.add_argument("--vm", required=True)
    parser.add_argument("--group")
    parser.add_argument("--deadline", type=float, required=True)
    parser.add_argument("--booted", type=float, required=True)
    parser.add_argument("--lifeline", type=Path, help="exit when this file is removed")
    parser.add_argument("--rank", type=int, default=0)
    parser.add_argument("--workers", type=int, default=1, help="how many workers share this machine")
    args = parser.parse_args()

    # The kernel ends the process at the deadline, even if Python is stuck inside native code.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(max(1, math.ceil(args.deadline - time.time())))
    signal.signal(signal.SIGTERM, _stop)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("wattrun").setLevel(logging.INFO)

    worker = WorkerArgs(args.vm, args.group, args.booted, args.lifeline, args.rank, args.workers)
    succeeded = run_worker(RunFolder(Location(args.run_uri)), worker)
    # Everything is in the store by now, and waiting for native thread pools would only keep the VM billing.
    os._exit(0 if succeeded else 1)


def _stop(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit()


if __name__ == "__main__":
    main()
