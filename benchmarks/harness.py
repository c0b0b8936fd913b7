"""Run wattrun as a user does, and race it against its peers."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import yaml

from wattrun.inference.tasks import task_of
from wattrun.models.files import fetch_model
from wattrun.spec.sections.model import ModelSpec
from wattrun.store.layout import Store
from wattrun.store.location import Location
from wattrun.store.staging import stage_files

MINILM = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
ROUNDS = 3
MODELS = Store(Location(f"{sys.prefix}/models"))
"""Exports take minutes, so they last as long as the environment."""


def model_folder(uri: str, task: str = "text-embedding") -> Path:
    """The model's ONNX file and configs, for wattrun and its peers alike."""
    spec = ModelSpec(uri=uri, task=task)
    model = fetch_model(spec, [*task_of(spec).model_files, "special_tokens_map.json"], Location, MODELS.exports)
    stage_files(model.files, folder := MODELS.model(model.hash))
    return Path(folder.uri)


def start_wattrun(folder: Path, **settings: Any) -> subprocess.Popen[bytes]:
    file = Path(tempfile.mkdtemp(dir=folder)) / "experiment.yaml"
    file.write_text(yaml.safe_dump({"name": f"bench-{file.parent.name}", "store": str(folder / "store"), **settings}))
    command = [Path(sys.executable).with_name("wattrun"), "run", file, "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def finish_wattrun(process: subprocess.Popen[bytes]) -> dict[str, Any]:
    """The summary of the run's only trial."""
    summary, messages = process.communicate()
    if process.returncode:
        raise SystemExit(messages.decode())
    return dict(json.loads(summary)["trials"][0])


def run_wattrun(folder: Path, **settings: Any) -> dict[str, Any]:
    """The only trial's summary, with the whole command's time as `command_seconds`."""
    started = time.perf_counter()
    return finish_wattrun(start_wattrun(folder, **settings)) | {"command_seconds": time.perf_counter() - started}


def column_of(trial: Mapping[str, Any], name: str) -> np.ndarray:
    return np.stack(pq.read_table(trial["output_uri"])[name].to_numpy())


class Race:
    """Entrants take turns, so that a machine's drift falls on all alike. Each one's last answers are kept."""

    def __init__(self, folder: Path, rows: list[Any], column: str) -> None:
        self.answers: dict[str, np.ndarray] = {}
        self.trials: dict[str, list[dict[str, Any]]] = {}
        self._folder, self._rows, self._column = folder, rows, column
        self._entrants: dict[str, Callable[[], float]] = {}

    def enter_wattrun(self, precision: str, tolerance: float | None = None, **settings: Any) -> str:
        inference = {"precision": precision} | ({"tolerance": tolerance} if tolerance else {})

        def run() -> float:
            trial = run_wattrun(self._folder, inference=inference, **settings)
            self.answers[name] = column_of(trial, self._column)
            self.trials.setdefault(name, []).append(trial)
            return float(trial["rows_per_second"])

        self._entrants[name := f"wattrun {precision}"] = run
        return name

    def enter(self, name: str, answer: Callable[[list[Any]], np.ndarray], most_rows: int | None = None) -> str:
        def run() -> float:
            answer(self._rows[:16])
            started = time.perf_counter()
            self.answers[name] = answer(self._rows[:most_rows])
            return len(self.answers[name]) / (time.perf_counter() - started)

        self._entrants[name] = run
        return name

    def run(self, *ratios: tuple[str, str], rounds: int = ROUNDS) -> None:
        rates = race(self._entrants, "rows/s", rounds)
        for ours, theirs in ratios:
            compare(rates, ours, theirs)
        for name, (first, *others) in self.trials.items():
            seconds = ", ".join(f"{trial['command_seconds']:.1f}" for trial in [first, *others])
            print(f"  {name} ran in {first['precision']}; the whole command took {seconds} s.", *first["notes"])


def race(entrants: Mapping[str, Callable[[], float]], unit: str, rounds: int = ROUNDS) -> dict[str, float]:
    """Each entrant's median rate."""
    rates: dict[str, list[float]] = {name: [] for name in entrants}
    for _ in range(rounds):
        for name, entrant in entrants.items():
            rates[name].append(entrant())
    for name, seen in rates.items():
        print(f"  {name:<46}{statistics.median(seen):>14,.1f} {unit}  ({min(seen):,.0f} to {max(seen):,.0f})")
    return {name: statistics.median(seen) for name, seen in rates.items()}


def compare(rates: Mapping[str, float], ours: str, theirs: str) -> None:
    print(f"  {ours} / {theirs}: {rates[ours] / rates[theirs]:.2f}x", flush=True)
