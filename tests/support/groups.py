"""Groups and settings for tests of the backends."""

import hashlib
import io
import time
import zipfile
from importlib.metadata import distribution

from tests.support.compute_standin.guest import BOOT
from tests.support.waiting import wait_until
from wattrun.compute.backend import CustomBoot, WorkerBoot
from wattrun.compute.gce.backend import GceBackend
from wattrun.errors import FatalError
from wattrun.spec.sections.compute import ComputeSpec
from wattrun.steps.context import GroupRequest, RunContext
from wattrun.steps.workers.search import GroupSearch
from wattrun.store.location import Location
from wattrun.store.records.groups import Group

PROJECT = "acme-ml"
ZONE_A, ZONE_B, ZONE_EU = "us-central1-a", "us-central1-b", "europe-west4-a"
IDLE = CustomBoot(startup_script="true")


def gce_spec(**settings):
    return ComputeSpec(**{"backend": "gce", "project": PROJECT, "zones": [ZONE_A, ZONE_B, ZONE_EU], **settings})


def gce_backend(**settings):
    return GceBackend(gce_spec(**settings), None)


def make_group(number=1, owner="wattrun-demo-0a1b", **fields):
    defaults = {"experiment": "demo", "zone": ZONE_A, "machine_type": "g2-standard-4", "size": 1}
    return Group(name=f"{owner}-{number}", owner=owner, **{"deadline": time.time() + 3600, **defaults, **fields})


def names_in(backend, group, state):
    return [vm.name for vm in backend.observe(group).vms if vm.state == state]


def running_group(backend, group, boot=IDLE):
    """Create the group and wait for all its VMs. Returns it with their names."""
    group = backend.create(group, boot)
    wait_until(lambda: len(names_in(backend, group, "running")) == group.size)
    return group, names_in(backend, group, "running")


def start_search(owner="wattrun-demo-0a1b", boot=IDLE, **settings):
    compute = gce_spec(**settings)
    request = GroupRequest(owner=owner, prefix=owner, experiment="demo", compute=compute, size=compute.size, boot=boot)
    return GroupSearch.start(RunContext(request, None))


def finish_search(search):
    """The zones that were asked, and the message if none of them worked."""
    try:
        wait_until(lambda: search.act(search.look()), pause=0.01)
        message = None
    except FatalError as error:
        message = str(error)
    return [attempt.group.zone for attempt in search.attempts], message


def worker_boot(folder_uri, program, uv_pin=None):
    """Stage a code archive whose worker is `program`, with the real installer and pins beside it. `uv_pin` adds pip."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("wattrun/__init__.py", "")
        zipped.writestr("wattrun/worker.py", program)
        for file in BOOT.iterdir():
            text = uv_pin if uv_pin and file.name == "uv.txt" else file.read_text()
            zipped.writestr(f"wattrun/compute/gce/boot/{file.name}", text)
        if uv_pin:
            for file in distribution("pip").files:
                if file.parts[0] == "pip" and file.suffix != ".pyc":
                    zipped.write(file.locate(), file)
    code = Location(f"{folder_uri}/code.zip")
    code.write_bytes(archive.getvalue(), "application/zip")
    return WorkerBoot(run_uri=folder_uri, code_uri=code.uri, code_hash=hashlib.sha256(archive.getvalue()).hexdigest())


def cloud_settings(store, **compute):
    """Experiment settings for the stand-in, whose VMs have no GPU."""
    defaults = {"backend": "gce", "project": PROJECT, "zones": [ZONE_A, ZONE_B], "machine_types": ["n2-standard-4"]}
    return {"store": store, "compute": defaults | compute}
