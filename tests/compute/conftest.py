import pytest

from wattrun.compute.gce import api, watch


@pytest.fixture(autouse=True)
def unpaced(request, monkeypatch):
    if not request.node.get_closest_marker("opt_in"):
        monkeypatch.setattr(api, "CALLS_PER_SECOND", 100_000)
        monkeypatch.setattr(watch, "LIST_PAUSE_SECONDS", 0)


@pytest.fixture
def cloud(compute_engine):
    """The stand-in, with VMs that run nothing and no time lost in between."""
    settings = compute_engine.settings
    settings.boots = False
    settings.insert_seconds = settings.start_seconds = settings.delete_seconds = 0
    return compute_engine
