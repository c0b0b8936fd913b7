import json
import subprocess
import sys

import pytest

from scripts.airflow_env import environment

LOAD = """
import importlib.metadata, importlib_metadata, json, sys

for library in (importlib.metadata, importlib_metadata) if sys.argv[1] == "dropped in" else ():
    points = library.Distribution.entry_points.fget
    library.Distribution.entry_points = property(
        lambda self, points=points: [point for point in points(self) if not point.value.startswith("wattrun")]
    )

from airflow import plugins_manager

found = [plugin for plugin in plugins_manager.get_plugin_info(["source"]) if plugin["name"] == "wattrun"]
ours = sorted(name for name in sys.modules if name.startswith("wattrun."))
print(json.dumps([[str(plugin["source"]) for plugin in found], plugins_manager.get_import_errors(), ours]))
"""


@pytest.mark.parametrize("how", ["dropped in", "installed", "both"])
def test_plugin_is_registered_once_and_loads_no_pages(tmp_path, how):
    settings = environment(tmp_path)
    if how == "installed":
        settings["AIRFLOW__CORE__PLUGINS_FOLDER"] = str(tmp_path)
    printed = subprocess.check_output([sys.executable, "-c", LOAD, how], env=settings, text=True)
    (source,), errors, modules = json.loads(printed.splitlines()[-1])
    assert source.startswith("$PLUGINS_FOLDER") == (how == "dropped in")
    assert errors == {}
    assert modules == ["wattrun._lazy", "wattrun.airflow", "wattrun.airflow.plugin", "wattrun.airflow.views"]
