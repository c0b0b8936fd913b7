"""What is decided before PyTorch is needed. Real exports are in test_published_models.py."""

import pytest

from tests.support.models import text_model, write_json, write_texts
from wattrun.cli.check import inputs_of
from wattrun.cli.export import export
from wattrun.errors import InputError
from wattrun.models import export as exporting
from wattrun.models.files import fetch_model
from wattrun.spec.load import from_settings
from wattrun.spec.sections.model import ModelSpec
from wattrun.spec.values import yesterday
from wattrun.steps.planning.plan import plan_run
from wattrun.store.location import Location


def fetch(folder):
    return fetch_model(ModelSpec(uri=str(folder / "m")), ["config.json"], Location, Location(str(folder / "exports")))


def test_a_model_is_exported_once_for_each_content_and_the_exporter_sees_no_pickle_or_code(tmp_path, monkeypatch):
    seen = []

    def run_script(uri, source, target):
        seen.append(sorted(file.name for file in source.iterdir()))
        write_json(text_model(tmp_path / "made").copy_into(target).with_name("export.json"), {})

    monkeypatch.setattr(exporting, "_run_script", run_script)
    for name in ("config.json", "model.safetensors", "pytorch_model.bin", "modeling.py"):
        write_json(tmp_path / "m" / name, {})
    first = fetch(tmp_path)
    assert first.files.keys() == {"model.onnx", "config.json"}
    assert fetch(tmp_path) == first
    assert seen == [["config.json", "model.safetensors"]]
    write_json(tmp_path / "m/model.safetensors", {"trained": "again"})
    assert fetch(tmp_path).files != first.files
    assert len(seen) == 2


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"pytorch_model.bin": {}}, "Pickles such as pytorch_model.bin are never opened"),
        ({"model.safetensors.index.json": {"weight_map": {"w": "part.bin"}}}, "part.bin, which is not a safetensors"),
        ({"model.safetensors": {}, "modules.json": [{"type": "custom.Head"}]}, "the step custom.Head"),
    ],
)
def test_pickles_and_a_repositorys_own_code_are_refused(tmp_path, files, message):
    for name, content in files.items():
        write_json(tmp_path / "m" / name, content)
    with pytest.raises(InputError, match=message):
        fetch(tmp_path)


def test_the_command_overwrites_nothing(tmp_path):
    write_json(tmp_path / "m/model.safetensors", {})
    with pytest.raises(InputError, match="is not empty"):
        export(str(tmp_path / "m"), str(text_model(tmp_path / "kept").parent))


def test_check_uses_the_stores_export_and_adds_none(tmp_path, monkeypatch):
    exports = []

    def run_script(uri, source, target):
        exports.append(uri)
        for file in text_model(tmp_path / "made").parent.glob("*.*"):
            file.copy_into(target)
        write_json(target / "export.json", {})

    monkeypatch.setattr(exporting, "_run_script", run_script)
    write_json(tmp_path / "m/model.safetensors", {})
    settings = {"name": "x", "model": {"uri": "m", "pooling": "mean"}, "data": str(write_texts(tmp_path / "t.pq", 9))}
    experiment = from_settings(settings, tmp_path)
    inputs_of(experiment, yesterday())
    assert not (tmp_path / "store").exists()
    plan_run(experiment, "r", "r", yesterday(), None)
    inputs_of(experiment, yesterday())
    assert len(exports) == 2
