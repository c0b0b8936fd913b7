import os
import signal
import tempfile
from functools import partial

import pytest
from hypothesis import settings

os.environ.update(NO_GCE_CHECK="true", GCSFS_NO_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")
os.environ.update(GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false")
os.environ.update(AIRFLOW_HOME=tempfile.mkdtemp(prefix="wattrun-airflow-"))

# A shell's background job ignores Ctrl-C, and so would every command that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

pytest_plugins = ["tests.support.compute_standin", "tests.support.gcs"]


@pytest.fixture(autouse=True)
def own_store(tmp_path, monkeypatch):
    monkeypatch.setenv("WATTRUN_STORE", str(tmp_path / "store"))


@pytest.fixture
def job(tmp_path):
    from tests.support.engines import Job

    return partial(Job, tmp_path)
