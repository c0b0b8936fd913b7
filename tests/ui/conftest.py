"""One API server for all the tests of the pages."""

import pytest

from tests.support.api_server import api_server, client, publish, stored
from tests.support.summaries import summary, trial


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("airflow")


@pytest.fixture(scope="session")
def url(home, gcs_emulator):
    with api_server(home, gcs_emulator.env) as url:
        yield url


@pytest.fixture(scope="session")
def admin(url, home):
    admin = client(url, "admin")
    publish(admin, "reviews", stored(home / "first", summary(0, run_id="first")))
    faster = {"trials": [trial(joules_per_1k_rows=36)], "settings": {"inference": {"batch_size": 128}}}
    publish(admin, "reviews", summary(1, run_id="second", **faster))
    for dag_id in ("secret", "guarded"):
        run = summary(experiment=f"{dag_id}-work", run_id="first")
        publish(admin, dag_id, stored(home / dag_id, run, f"{dag_id}/plan"))
    return admin


@pytest.fixture(scope="session")
def viewer(url, admin):
    return client(url, "viewer")
