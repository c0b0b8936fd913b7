"""Start a worker, and make sure that it ends."""

import argparse
import logging
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from wattrun.store.layout import RunFolder
from wattrun.store.location import Location
from wattrun.worker.boot import WorkerArgs, run_worker


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m wattrun.worker")
    parser.add_argument("run_uri")
    parser.add_argument("--vm", required=True)
    parser.add_argument("--group", required=True)
    parser.add_argument("--deadline", type=float, required=True)
    parser.add_argument("--booted", type=float, required=True)
    parser.add_argument("--lifeline", type=Path, help="exit when this file is removed")
    parser.add_argument("--rank", type=int, default=0, help="which of this machine's workers it is")
    args = parser.parse_args()

    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, _stop)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("wattrun").setLevel(logging.INFO)

    worker = WorkerArgs(args.vm, args.group, args.deadline, args.booted, args.lifeline, args.rank)
    succeeded = run_worker(RunFolder(Location(args.run_uri)), worker)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    # Everything is in the store by now, and waiting for native thread pools would only keep the VM billing.
    os._exit(0 if succeeded else 1)


def _stop(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit()


if __name__ == "__main__":
    main()
