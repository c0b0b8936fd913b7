"""A run in MLflow: a parent, and a child for each trial. Doing it again brings the same MLflow runs up to date."""

import os
import re
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from wattrun.errors import InputError
from wattrun.report.units import flat_settings
from wattrun.spec.sections.quality import AGREEMENTS, FIGURES
from wattrun.store.records.summary import Summary, TrialSummary
from wattrun.store.staging import digest

_KEY = "wattrun.key"
# MLflow's own patience with a server that is down is several minutes.
_DEFAULTS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "15"}
_QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"}


def track(summary: Summary, report: str, server: str) -> None:
    client = _library().MlflowClient(server)
    found = client.get_experiment_by_name(summary.experiment)
    experiment = found.experiment_id if found else client.create_experiment(summary.experiment)
    started, finished = (round(moment.timestamp() * 1000) for moment in (summary.started, summary.finished))

    def record(name: str, tags: dict[str, str], params: Mapping[str, Any], figures: Mapping[str, Any], ok: bool) -> str:
        entities, key = _library().entities, digest(summary.summary_uri, name, *tags.values())
        runs = client.search_runs([experiment], f"tags.`{_KEY}` = '{key}'")
        run = runs[0] if runs else client.create_run(experiment, started, tags | {_KEY: key}, name)
        # MLflow lets no parameter change, and a resumed run's may have.
        new = {key: value for key, value in flat_settings(params).items() if key not in run.data.params}
        changed = {key: value for key, value in figures.items() if value not in (None, run.data.metrics.get(key))}
        client.log_batch(
            run.info.run_id,
            [entities.Metric(key, value, finished, 0) for key, value in changed.items()],
            [entities.Param(key, value[:6000]) for key, value in new.items()],
        )
        client.set_terminated(run.info.run_id, "FINISHED" if ok else "FAILED", finished)
        return str(run.info.run_id)

    totals = summary.energy.model_dump(include={"joules", "measured_joules", "estimated_joules"})
    totals |= {"cost_usd": summary.cost_usd, "co2e_grams": summary.co2e_grams}
    settings = {name: value for name, value in summary.settings.items() if name not in ("compare", "choose")}
    parent = record(summary.run_id, {}, settings | {"date": summary.date}, totals, summary.status != "failed")
    client.set_tag(parent, "mlflow.note.content", summary.error or (summary.choice.reason if summary.choice else ""))
    for trial in summary.trials:
        params = trial.resolved | trial.params | {"precision": trial.precision, "machine_type": trial.machine_type}
        record(trial.name, {"mlflow.parentRunId": parent}, params, _figures(trial), trial.status != "failed")
    client.log_text(parent, report, "report.html")


def check_installed() -> None:
    if not find_spec("mlflow"):
        raise InputError("track.mlflow needs wattrun's mlflow extra, which is not installed.")


def _figures(trial: TrialSummary) -> dict[str, Any]:
    figures = trial.model_dump(include={*FIGURES, "rows", "reused_rows", "measured_share"}) | (trial.latency or {})
    if quality := trial.quality:
        name = re.sub(r"\W", "_", quality.metric.replace("@", "_at_"))
        figures |= {name: quality.value, f"{name}_low": quality.low, f"{name}_high": quality.high}
    return figures | (trial.agreement.model_dump(include={*AGREEMENTS}) if trial.agreement else {})


def _library() -> Any:
    for name, value in (_DEFAULTS | _QUIET).items():
        os.environ.setdefault(name, value)
    import mlflow

    return mlflow
