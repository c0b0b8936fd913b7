"""Find the experiment files in a folder."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from airflow.sdk import get_parsing_context
from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

from wattrun.airflow.dag import ExperimentDag
from wattrun.airflow.files import ExperimentFile, remembered
from wattrun.errors import InputError
from wattrun.spec.experiment import Experiment

_ENDED = ("success", "failed", "skipped", "upstream_failed", "removed")


def experiments_folder(dag_file: str) -> Path:
    """`$WATTRUN_EXPERIMENTS`, which starts at the DAG file's folder if it is relative."""
    return (Path(dag_file).parent / os.environ.get("WATTRUN_EXPERIMENTS", "../include/experiments")).resolve()


def load_experiments(folder: Path) -> tuple[list[Experiment], list[InputError]]:
    """The experiments that load, and an error for each file that does not."""
    found, errors = _read_all(folder)
    return [file.experiment for file in found.values()], list(errors.values())


def experiment_dags(folder: Path) -> list[ExperimentDag]:
    """A DAG for each file that loads, and for each that once did and is still needed."""
    found, errors = _read_all(folder)
    if get_parsing_context().dag_id not in found:
        found = {file.experiment.name: file for file in _last_good(folder, errors, set(found))} | found
    return [ExperimentDag(file) for file in found.values()]


def _read_all(folder: Path) -> tuple[dict[str, ExperimentFile], dict[Path, InputError]]:
    found: dict[str, ExperimentFile] = {}
    errors = {}
    for path in (path for path in sorted(folder.glob("[!.]*")) if path.suffix.lower() in (".yaml", ".yml")):
        try:
            file = ExperimentFile.read(path)
            if (first := found.setdefault(file.experiment.name, file)) is not file:
                raise InputError(f"{path}: {first.path} already has the name {file.experiment.name}.")
        except InputError as error:
            errors[path] = error
    return found, errors


def _last_good(folder: Path, errors: dict[Path, InputError], loaded: set[str]) -> Iterator[ExperimentFile]:
    """A broken file keeps its DAG. One that is gone, or has another name now, keeps it until its runs have ended."""
    for path in remembered(folder):
        file = ExperimentFile.recall(path, str(errors.get(path, f"{path} is gone, or names another experiment now.")))
        if file is None or file.experiment.name in loaded:
            continue
        if path in errors:
            yield file
        elif _has_unfinished_run(file.experiment.name):
            yield replace(file, experiment=file.experiment.model_copy(update={"schedule": None}))


def _has_unfinished_run(dag_id: str) -> bool:
    # Not `get_ti_count`, whose answer the DAG processor cannot decode.
    runs = RuntimeTaskInstance.get_task_states(dag_id, task_ids=["summarize"])
    return any(states["summarize"] not in _ENDED for states in runs.values())
