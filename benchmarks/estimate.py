"""An estimate from a pilot, beside the local run of 20 times its size that follows it."""

import datetime as dt
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from benchmarks import corpora
from benchmarks.harness import MINILM

SCALE, TOLERANCE = 20, 0.2


def main() -> int:
    errors = []
    for name, texts in {"short": corpora.short(8000) * 5, "mixed": corpora.mixed(4000) * 3}.items():
        with tempfile.TemporaryDirectory() as scratch:
            errors += contest(Path(scratch), name, texts)
    print(f"  The worst error is {max(map(abs, errors)):.0%}, and the aim is {TOLERANCE:.0%}.")
    return max(map(abs, errors)) > TOLERANCE


def contest(folder: Path, name: str, texts: list[str]) -> list[float]:
    # Numbered, so that no text comes twice.
    pq.write_table(pa.table({"text": [f"{text} {row}" for row, text in enumerate(texts)]}), folder / "texts.parquet")
    file = folder / "experiment.yaml"
    settings = {"model": MINILM, "data": str(folder / "texts.parquet"), "store": str(folder / "store")}
    file.write_text(yaml.safe_dump({"name": name, **settings}))
    expected = wattrun("estimate", file, "--pilot", len(texts) // SCALE)["places"][0]["expected"]
    summary = wattrun("run", file)
    started, finished = (dt.datetime.fromisoformat(summary[end]) for end in ("started", "finished"))
    measured = {"seconds": (finished - started).total_seconds(), "joules": summary["energy"]["joules"]}
    errors = {unit: expected[unit] / value - 1 for unit, value in measured.items()}
    figures = (f"{expected[unit]:,.0f} for {measured[unit]:,.0f} {unit} ({errors[unit]:+.0%})" for unit in measured)
    print(f"  {len(texts):,} {name} texts: expected {', '.join(figures)}", flush=True)
    return list(errors.values())


def wattrun(*arguments: object) -> Any:
    command = [Path(sys.executable).with_name("wattrun"), *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
