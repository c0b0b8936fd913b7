"""The real startup script, with only the machine-level commands substituted."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
import time
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.compute_standin.guest import BOOT
from tests.support.compute_standin.mirror import Mirror
from tests.support.experiments import ids_of, run_summary, text_experiment, write_experiment
from tests.support.groups import cloud_settings, gce_backend, make_group, running_group, worker_boot
from tests.support.waiting import wait_until
from wattrun.compute.backend import CustomBoot

CHECKOUT = Path(__file__).parents[2]
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
MASK = "systemctl mask --now --no-block apt-daily.timer apt-daily-upgrade.timer"


def boot(with_, **fields):
    return running_group(gce_backend(), make_group(**fields), with_)


def failure_of(group):
    return wait_until(lambda: gce_backend().observe(group).vms[0].boot_failure)


def powered_off(cloud, vm):
    return wait_until(lambda: cloud.vms()[vm] == "TERMINATED")


def test_the_scripts_are_shellcheck_clean():
    checked = subprocess.run([Path(sys.executable).with_name("shellcheck"), *BOOT.glob("*.sh")], capture_output=True)
    assert (checked.returncode, checked.stdout) == (0, b"")


@pytest.mark.parametrize("runtime", ["cpu", "gpu"])
def test_the_workers_pins_satisfy_the_projects_requirements(runtime):
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    heading, *lines = (BOOT / f"requirements-{runtime}.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines)
    assert heading == f"# Python {PYTHON}"
    assert set(re.findall(r"^[\w-]+", (BOOT / "requirements.in").read_text(), re.MULTILINE)) <= pins.keys()
    extras = project["optional-dependencies"]
    for wanted in map(Requirement, [*project["dependencies"], *extras["gce"], *extras[runtime]]):
        if pin := pins.get(canonicalize_name(wanted.name)):
            assert pin in wanted.specifier, "Run: make pins"
    assert len(pins.keys() & {"onnxruntime", "onnxruntime-gpu"}) == 1


def test_it_arms_the_power_off_then_installs_runs_the_worker_and_powers_off(compute_engine, gcs):
    awkward = f"{gcs}/it's a $(touch x) ${{HOME}} $$ run"
    deadline = int(time.time()) + 600
    group, (vm,) = boot(worker_boot(awkward, "import json, sys; print(json.dumps(sys.argv[1:]))"), deadline=deadline)
    powered_off(compute_engine, vm)
    commands = compute_engine.commands(vm)
    assert commands[:2] == [MASK, "shutdown --poweroff +10"]
    assert f"--python {PYTHON} " in commands[2]
    assert commands[-1].endswith("requirements-gpu.txt")
    *arguments, booted = json.loads(compute_engine.serial(vm).splitlines()[-1].partition("startup-script: ")[2])
    assert arguments == [awkward, "--group", group.name, "--vm", vm, "--deadline", str(deadline), "--booted"]
    assert deadline - 602 <= int(booted) <= time.time()


def test_a_matching_image_skips_the_install(compute_engine, gcs):
    compute_engine.settings.prebuilt = True
    _, (vm,) = boot(worker_boot(gcs, "print('at work')"), machine_type="n2-standard-4")
    powered_off(compute_engine, vm)
    assert compute_engine.commands(vm) == [MASK, "shutdown --poweroff +60"]
    assert "at work" in compute_engine.serial(vm)


def test_a_vm_that_cannot_fetch_its_code_says_so_lingers_and_then_powers_off(compute_engine, gcs):
    compute_engine.settings.guest_env = {"WATTRUN_LINGER_SECONDS": "1.5"}
    group, (vm,) = boot(worker_boot(gcs, "").model_copy(update={"code_uri": "gs://not-ours/code.zip"}))
    cause = failure_of(group)
    assert cause.startswith("fetching the code from the store")
    assert "404" in cause
    powered_off(compute_engine, vm)


def test_code_with_the_wrong_hash_is_never_run(compute_engine, gcs):
    group, (vm,) = boot(worker_boot(gcs, "print('at work')").model_copy(update={"code_hash": "0" * 64}))
    assert "verifying the code" in failure_of(group)
    assert "at work" not in compute_engine.serial(vm)


def test_a_failed_install_shows_its_cause_even_if_syslog_never_reaches_the_console(compute_engine, gcs):
    compute_engine.settings.guest_env |= {"VM_OFFLINE": "1", "VM_NO_SYSLOG": "1"}
    group, _ = boot(worker_boot(gcs, ""))
    assert failure_of(group).startswith("installing the worker's requirements (exit 100): Could not connect")


def test_a_preemption_lets_the_worker_flush_and_is_no_failed_boot(compute_engine, gcs):
    program = "import signal, sys, time\n"
    program += "signal.signal(15, lambda *_: (time.sleep(0.2), print('flushed'), sys.exit(3)))\n"
    _, (vm,) = boot(worker_boot(gcs, program + "print('at work'); time.sleep(60)"))
    wait_until(lambda: "at work" in compute_engine.serial(vm))
    assert compute_engine.worker_pid(vm)
    compute_engine.preempt(vm, notice=30)
    powered_off(compute_engine, vm)
    assert "flushed" in compute_engine.serial(vm)
    assert "FAILED" not in compute_engine.serial(vm)


def test_a_vm_that_boots_after_the_deadline_runs_nothing(compute_engine):
    group = gce_backend().create(make_group(deadline=time.time() - 1), CustomBoot(startup_script="echo at work"))
    (vm,) = wait_until(compute_engine.vms)
    powered_off(compute_engine, vm)
    assert gce_backend().observe(group).exists
    assert "at work" not in compute_engine.serial(vm)


def test_a_users_script_keeps_its_spot_vm_until_the_in_guest_deadline(compute_engine):
    script = "#!/usr/bin/env python3\r\nprint('serving', 6 * 7)\r\n"
    _, (vm,) = running_group(gce_backend(provisioning="spot"), make_group(), CustomBoot(startup_script=script))
    wait_until(lambda: "serving 42" in compute_engine.serial(vm))
    compute_engine.advance(3500)
    assert compute_engine.billing() == [vm]
    compute_engine.advance(101)
    assert compute_engine.billing() == []


def test_a_users_script_that_fails_shows_its_cause(compute_engine):
    group, _ = boot(CustomBoot(startup_script="echo no licence >&2; exit 7"))
    assert failure_of(group) == "running the startup script (exit 7): no licence"


@pytest.fixture
def mirror(compute_engine, tmp_path):
    (tmp_path / "mirror").mkdir()
    with Mirror(tmp_path / "mirror") as mirror:
        compute_engine.settings.guest_env |= mirror.guest_env
        yield mirror


def offer_a_small_uv(mirror, folder):
    """A wheel whose `uv` is the stand-in's. Returns its checksum."""
    script = zipfile.ZipInfo("uv-1.data/scripts/uv")
    script.external_attr = 0o100755 << 16
    with zipfile.ZipFile(wheel := folder / "uv-1-py3-none-any.whl", "w") as zipped:
        zipped.writestr(script, '#!/bin/sh\nexec fake-uv "$@"\n')
        zipped.writestr("uv-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: uv\nVersion: 1\n")
        zipped.writestr("uv-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        zipped.writestr("uv-1.dist-info/RECORD", "")
    checksum = hashlib.sha256(wheel.read_bytes()).hexdigest()
    mirror.add_wheel("uv", wheel)
    return checksum


def test_the_install_outlasts_a_mirror_that_fails_twice(compute_engine, gcs, mirror, tmp_path):
    pin = f"uv==1 --hash=sha256:{offer_a_small_uv(mirror, tmp_path)}"
    _, (vm,) = boot(worker_boot(gcs, "print('at work')", uv_pin=pin))
    wait_until(lambda: "at work" in compute_engine.serial(vm), seconds=90)
    assert mirror.answers["uv"] == [504, 504, 200, 200]


def test_a_uv_with_the_wrong_checksum_is_never_run(compute_engine, gcs, mirror, tmp_path):
    checksum = offer_a_small_uv(mirror, tmp_path)
    group, (vm,) = boot(worker_boot(gcs, "", uv_pin=f"uv==1 --hash=sha256:{'0' * 64}"))
    assert checksum in failure_of(group)
    assert compute_engine.commands(vm) == [MASK, "shutdown --poweroff +60"]


@pytest.mark.opt_in
@pytest.mark.timeout(900)
@pytest.mark.skipif(bool(shutil.which(f"python{PYTHON}", path="/usr/bin")), reason="the VM would find this Python")
def test_a_bare_image_gets_its_python_from_a_failing_mirror_and_runs_an_experiment(
    compute_engine, gcs, mirror, tmp_path
):
    """Real pip, uv, Python, pins and worker. Filling the mirror downloads the wheels."""
    mirror.download("uv", BOOT / "uv.txt")
    mirror.download("wheels", BOOT / "requirements-cpu.txt")
    mirror.add_this_python()
    summary = run_summary(write_experiment(tmp_path, text_experiment(tmp_path, **cloud_settings(gcs, size=1))))
    assert ids_of(summary) == list(range(300))
    assert mirror.answers["python"] == [504, 504, 200]
    assert [mirror.answers[part][:3] for part in ("uv", "wheels")] == [[504, 504, 200]] * 2
    assert compute_engine.left() == []


def test_a_worker_can_load_a_text_pipeline_that_needs_the_english_locale(compute_engine, gcs):
    program = """
import onnx.parser, onnxruntime
model = onnx.parser.parse_model('''<ir_version: 8, opset_import: ["": 17]> lower (string[1] x) => (string[1] y) {
  y = StringNormalizer<case_change_action="LOWER", locale="en_US.UTF-8">(x) }''')
print(ascii(onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": ["CAF\\xc9"]})[0][0]))
"""
    _, (vm,) = boot(worker_boot(gcs, program))
    powered_off(compute_engine, vm)
    assert r"'caf\xe9'" in compute_engine.serial(vm)
