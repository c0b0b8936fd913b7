"""Which changes let an unfinished run resume in its folder."""

from pathlib import Path

import pytest

from tests.support.experiments import text_experiment, write_experiment
from tests.support.groups import cloud_settings
from tests.support.models import write_texts
from wattrun.spec.load import from_settings, load_experiment, with_overrides
from wattrun.spec.values import yesterday
from wattrun.steps.planning.plan import plan_run
from wattrun.store.location import Location


@pytest.fixture
def experiment(tmp_path):
    return load_experiment(write_experiment(tmp_path, text_experiment(tmp_path)))


def edition(experiment, **changes):
    request = plan_run(with_overrides(experiment, changes, Path()), "id", "key", yesterday(), None)
    return Path(request.boot.run_uri).name


@pytest.mark.parametrize(
    "change", [{}, {"max_run_time": "9h"}, {"max_rejected_rows": 5}, {"zones": "us-east1-b"}], ids=str
)
def test_a_change_that_leaves_the_results_alone_resumes(experiment, change):
    assert [edition(experiment), edition(experiment, **change)] == ["1", "1"]


@pytest.mark.parametrize("change", [{"max_length": 8}, {"batch_size": 2}, {"missing": "nan"}, {"id": None}], ids=str)
def test_a_change_that_shapes_the_results_starts_afresh(experiment, change):
    assert [edition(experiment), edition(experiment, **change)] == ["1", "2"]


def test_new_data_starts_afresh(experiment):
    before = edition(experiment)
    write_texts(Path(experiment.data.uri), 301)
    assert [before, edition(experiment)] == ["1", "2"]


def test_a_model_in_a_bucket_is_planned_for_vms(gcs, tmp_path):
    settings = text_experiment(tmp_path, **cloud_settings(gcs))
    folder = Path(settings["model"]["uri"]).parent
    for file in folder.rglob("*.*"):
        Location(f"{gcs}/model/{file.relative_to(folder)}").copy_from(Location(str(file)))
    request = plan_run(from_settings(settings | {"model": f"{gcs}/model"}, tmp_path), "r", "r", yesterday(), None)
    assert (request.size, request.compute.disk_gb) == (2, 41)
