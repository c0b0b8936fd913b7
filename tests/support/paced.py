"""Experiments whose workers take a set time for each row, by sleeping in a processor, and how they must end."""

from collections import Counter

import pytest

from tests.support.experiments import ids_of, text_experiment
from tests.support.groups import ZONE_A, ZONE_EU

PROCESSOR = """
import os, sys, time
from contextlib import suppress

seconds = 0
if "--vm" in sys.argv:
    me = sys.argv[sys.argv.index("--vm") + 1]
    with suppress(FileExistsError):
        os.symlink(me, {first!r})
    seconds = {slow} if os.readlink({first!r}) == me else {usual}


def postprocess(outputs):
    [vectors] = outputs.values()
    time.sleep(seconds * len(vectors))
    return {{"size": abs(vectors).max(axis=(1, 2))}}
"""


def paced_experiment(folder, name, rows, usual, slow, **settings):
    """The first worker to start takes `slow` seconds a row in each of its threads, and the others `usual`."""
    experiment = text_experiment(folder, name, rows, inference={"batch_size": 64}, **settings)
    processor = folder / name / "processor.py"
    processor.write_text(PROCESSOR.format(first=str(folder / name / "first"), usual=usual, slow=slow))
    experiment["model"]["processor"] = str(processor)
    return experiment


def hanging_experiment(folder, name, **settings):
    """The last of its 3,000 rows never gets an answer."""
    experiment = text_experiment(folder, name, 3000, **settings)
    processor = folder / name / "processor.py"
    processor.write_text(
        "import time\n\n\ndef preprocess(columns):\n"
        "    time.sleep(1e6 * (2999 in columns['id']))\n    return {'text': columns['text']}\n"
    )
    experiment["model"]["processor"] = str(processor)
    experiment["data"]["columns"] = ["text", "id"]
    return experiment


def assert_fleet_of_eight(summary, cloud):
    zones = {bill.vm: bill.zone for bill in cloud.billed()}
    assert Counter(zones.values()) == {ZONE_A: 3, ZONE_EU: 5}
    hourly = {zones[vm["name"]]: 3600 * vm["cost_usd"] / max(vm["seconds"], 60) for vm in summary["energy"]["vms"]}
    assert hourly == pytest.approx({ZONE_A: 0.1942, ZONE_EU: 0.2138}, abs=1e-3)
    assert (ids_of(summary), cloud.left()) == (list(range(8000)), [])


def assert_stopped_as_hung(summary, cloud):
    print("Seconds billed for each try:", [round(bill.seconds) for bill in cloud.billed()])
    assert "hung on shard 2 of default (from row 2,048 of texts.parquet)" in summary["error"], summary["error"]
    assert (len(cloud.billed()), cloud.left()) == (4, [])
