"""`make up` as a person uses it: in Chromium, from the login to the report."""

import csv
import re
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass

import psutil
import pytest

from scripts.airflow_env import CHECKOUT
from tests.support.api_server import client, free_port
from tests.support.browser import CHROMIUM
from tests.support.experiments import slow_experiment, write_experiment
from tests.support.groups import cloud_settings
from tests.support.waiting import wait_until


@dataclass
class Up:
    process: psutil.Popen
    url: str
    password: str


def command(home, port):
    return [sys.executable, "-m", "scripts.up", "--home", str(home), "--port", str(port)]


@pytest.fixture
def up(tmp_path):
    subprocess.run([sys.executable, "-m", "scripts.quickstart_data"], cwd=CHECKOUT, check=True)
    with psutil.Popen(command(tmp_path, free_port()), cwd=CHECKOUT, stdout=subprocess.PIPE, text=True) as process:
        try:
            lines = iter(process.stdout.readline, "")
            url, _, password = (
                next(line for line in lines if word in line).split()[1] for word in ("Open", "User", "Password")
            )
            yield Up(process, url, password)
        finally:
            if process.poll() is None:
                process.terminate()


def test_a_busy_port_is_refused_with_advice(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        ended = subprocess.run(command(tmp_path, busy.getsockname()[1]), cwd=CHECKOUT, capture_output=True, text=True)
    assert ended.returncode == 1
    assert "is not free. Choose another, as in: make up PORT=8081" in ended.stderr


@pytest.mark.opt_in
def test_it_listens_on_loopback_and_ctrl_c_in_mid_run_leaves_nothing(up, tmp_path):
    api = client(up.url, "admin", up.password)
    wait_until(lambda: api.patch("/api/v2/dags/quickstart", json={"is_paused": False}).is_success, 60, pause=1)
    api.post("/api/v2/dags/quickstart/dagRuns", json={"logical_date": None}).raise_for_status()

    def workers():
        commands = {process: " ".join(process.info["cmdline"] or []) for process in psutil.process_iter(["cmdline"])}
        return [process for process, line in commands.items() if "wattrun.worker" in line and str(tmp_path) in line]

    started = {*wait_until(workers, 120, pause=0.5), *up.process.children(recursive=True)}
    ours = {process.pid for process in started}
    listening = {one.laddr.ip for one in psutil.net_connections() if one.pid in ours and one.status == "LISTEN"}
    assert listening == {"127.0.0.1"}
    up.process.send_signal(signal.SIGINT)
    assert up.process.wait(60) == 0
    assert psutil.wait_procs(started, 10)[1] == workers() == []


@pytest.fixture
def cloud_experiment(compute_engine, gcs, tmp_path, monkeypatch):
    settings = cloud_settings(gcs, gcp_conn_id="anonymous")
    write_experiment(tmp_path, slow_experiment(tmp_path, "cloud", seconds=300, **settings))
    monkeypatch.setenv("WATTRUN_EXPERIMENTS", str(tmp_path))
    monkeypatch.setenv("AIRFLOW_CONN_ANONYMOUS", "google-cloud-platform://?is_anonymous=true")


@pytest.mark.opt_in
def test_ctrl_c_deletes_the_groups_of_its_runs(cloud_experiment, up, compute_engine):
    api = client(up.url, "admin", up.password)
    wait_until(lambda: api.patch("/api/v2/dags/cloud", json={"is_paused": False}).is_success, 60, pause=1)
    api.post("/api/v2/dags/cloud/dagRuns", json={"logical_date": None}).raise_for_status()
    wait_until(lambda: len(compute_engine.billing()) == 2, 120)
    up.process.send_signal(signal.SIGINT)
    assert up.process.wait(90) == 0
    assert compute_engine.left() == []


@pytest.mark.opt_in
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
@pytest.mark.timeout(600)
def test_log_in_fill_the_form_and_read_the_report_and_the_history(up):
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=[loopback_only]).new_page()
        page.set_default_timeout(60_000)
        requested = []
        page.on("request", lambda request: requested.append((request.frame.url, request.url)))
        page.goto(up.url)
        page.fill("[name=username]", "admin")
        page.fill("[name=password]", up.password)
        page.click("[type=submit]")
        page.get_by_role("link", name="Dags", exact=True).click()
        page.get_by_role("link", name="quickstart", exact=True).click()
        page.get_by_role("link", name="Overview").wait_for()

        page.get_by_role("button", name="Trigger").first.click()
        page.fill("[name=element_max_length]", "16")
        page.get_by_role("dialog").get_by_role("button", name="Trigger").click()
        page.get_by_role("link", name="Energy report").click()
        frame = page.frame_locator("iframe")
        frame.get_by_text("No energy report yet").wait_for()
        frame.get_by_text("Power over time").wait_for(timeout=400_000)
        frame.get_by_text("Effective settings").click()
        expect(frame.locator("dt:text-is('model.max_length') + dd")).to_have_text("16")

        for theme in ("dark", "light"):
            page.emulate_media(color_scheme=theme)
            expect(frame.locator("html")).to_have_css("color-scheme", theme)
        page.get_by_role("link", name="Energy", exact=True).click()
        with page.expect_download() as download:
            frame.get_by_role("link", name="Runs as CSV").click()
        (run,) = csv.DictReader(download.value.path().read_text().splitlines())

    assert (run["experiment"], run["status"], run["rows"]) == ("quickstart", "success", "3000")
    assert [url for by, url in requested if "/wattrun/" in by and not re.match(f"{up.url}/|data:", url)] == []
