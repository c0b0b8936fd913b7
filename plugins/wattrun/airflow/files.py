"""An experiment's file, which may break while its runs are under way.

Airflow runs no task of a DAG that fails to parse, not even a teardown. So `plan` keeps the file's last good content in
an Airflow variable, from which the DAG is rebuilt. Only `plan` needs the real file, and fails while that is broken.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from airflow.sdk import CronDataIntervalTimetable, Variable
from airflow.sdk.exceptions import AirflowTimetableInvalid
from airflow.sdk.execution_time import task_runner
from pydantic import ValidationError

from wattrun.errors import InputError
from wattrun.spec.experiment import Experiment
from wattrun.spec.load import load_experiment

type Given = Experiment | ExperimentFile | Path | str

_PREFIX = "wattrun.last_good."


@dataclass(frozen=True)
class ExperimentFile:
    experiment: Experiment
    path: Path | None = None
    problem: str | None = None
    """What is wrong with the file, when `experiment` is only its last good content."""

    @classmethod
    def of(cls, given: Given) -> ExperimentFile:
        if isinstance(given, Experiment | ExperimentFile):
            return cls(given) if isinstance(given, Experiment) else given
        try:
            return cls.read(Path(given))
        except InputError as error:
            if last_good := cls.recall(Path(given), str(error)):
                return last_good
            raise

    @classmethod
    def read(cls, path: Path) -> Self:
        experiment = load_experiment(path)
        try:
            timetable(experiment)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return cls(experiment, path)

    @classmethod
    def recall(cls, path: Path, problem: str) -> Self | None:
        kept = Variable.get(_key(path), None) if _airflow_answers() else None
        try:
            return cls(Experiment.model_validate_json(kept), path, problem) if kept else None
        except ValidationError:
            return None

    def remember(self) -> None:
        if self.path:
            purpose = "Lets this experiment's runs end, and give their VMs back, if its file breaks."
            Variable.set(_key(self.path), self.experiment.model_dump_json(), purpose)


def remembered(folder: Path) -> list[Path]:
    """The files of this folder that have ever been planned, whether or not they are still there."""
    prefix = _key(folder / "*").removesuffix("*")
    keys = Variable.keys(prefix) if _airflow_answers() else []
    return [folder / key.removeprefix(prefix) for key in keys]


def timetable(experiment: Experiment) -> CronDataIntervalTimetable | str | None:
    """With data intervals, tonight's daily run reads the day that has just ended."""
    if experiment.schedule in (None, "@once"):
        return experiment.schedule
    cron = CronDataIntervalTimetable(str(experiment.schedule).lower(), timezone="UTC")
    try:
        cron.validate()
    except AirflowTimetableInvalid:
        raise InputError(
            f"schedule cannot be {experiment.schedule!r}: write cron, or a preset such as @daily."
        ) from None
    return cron


def _key(path: Path) -> str:
    """Not the whole path, which differs between the versions of a DAG bundle."""
    return f"{_PREFIX}{path.absolute().parent.name}:{path.name}"


def _airflow_answers() -> bool:
    """True in the DAG processor and in tasks; false where a DAG file is merely imported."""
    return hasattr(task_runner, "SUPERVISOR_COMMS")
