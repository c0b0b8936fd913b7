"""The routes. Each needs a login, and shows only what `runs` lets that user see."""

import math
from typing import Annotated
from urllib.parse import urlencode

from airflow.api_fastapi.core_api.security import GetUserDep
from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from wattrun.airflow.views import PREFIX, pages_path
from wattrun.airflow.views.responses import RefusalError, framed, message, url
from wattrun.airflow.views.runs import Run, all_runs, in_xcom, may_read_any, require_access, run_state
from wattrun.airflow.views.stored import stored_report
from wattrun.report.charts.trends import trend_charts
from wattrun.report.comparison import compare_figures, compare_settings
from wattrun.report.pages import render_page
from wattrun.report.render import render_report
from wattrun.report.rows import RunRow, as_csv, total
from wattrun.store.records.summary import Summary

RUNS_PER_PAGE = 50

app = FastAPI(openapi_url=None)


@app.get("/dags/{dag_id}/runs/{run_id:path}/report")
def tab(user: GetUserDep, dag_id: str, run_id: str, task: str | None = None) -> Response:
    """It stands under its run's header, so it links to no other run."""
    require_access(user, dag_id)
    state, runs = run_state(dag_id, run_id), sorted(in_xcom([dag_id], run_id), key=lambda run: run.key)
    if run := next((run for run in runs if task in (run.task_id, None)), None):
        links = {one.summary.experiment: f"?{urlencode({'task': one.task_id})}" for one in runs if one is not run}
        return framed(_report(run.summary), links)
    if state is None:
        return message(404, "Run not found", f"{dag_id} has no run {run_id}.")
    if state in ("success", "failed"):
        return message(404, "No energy report", "This run has ended, and no summarize task has left a summary.")
    waiting = message(200, "No energy report yet", "It appears here once the run's summarize task has ended.")
    waiting.headers["Refresh"] = "5"
    return waiting


@app.get("/report")
def report(user: GetUserDep, run: str) -> Response:
    (found,) = _with_keys(user, [run])
    return framed(_report(found.summary), {"History": url("history", experiment=found.summary.experiment)})


@app.get("/history")
def history(
    user: GetUserDep, dag_id: str | None = None, experiment: str | None = None, page: Annotated[int, Query(ge=1)] = 1
) -> Response:
    runs, unreadable = _chosen(user, dag_id, experiment)
    links = {"All experiments": url("history")} if dag_id or experiment else {}
    if not runs:
        return message(200, "No runs to show", "Runs are listed once they end, if you may read their XComs.", links)
    by_experiment: dict[str, list[RunRow]] = {name: [] for name in sorted({run.row.experiment for run in runs})}
    for run in runs:
        by_experiment[run.row.experiment].append(run.row)
    pages = math.ceil(len(runs) / RUNS_PER_PAGE)
    page = min(page, pages)
    html = render_page(
        "ui/history.html",
        experiments=by_experiment,
        runs=runs[(page - 1) * RUNS_PER_PAGE : page * RUNS_PER_PAGE],
        unreadable=unreadable,
        page=page,
        pages=pages,
        total=total,
        trend_charts=trend_charts,
        url=url,
        chosen={"dag_id": dag_id, "experiment": experiment},
    )
    for title, trials in ("Runs as CSV", None), ("Trials as CSV", "true"):
        links[title] = url("history.csv", dag_id=dag_id, experiment=experiment, trials=trials)
    return framed(html, links)


@app.get("/history.csv")
def history_csv(
    user: GetUserDep, dag_id: str | None = None, experiment: str | None = None, trials: bool = False
) -> Response:
    runs, _ = _chosen(user, dag_id, experiment)
    table = as_csv([run.summary for run in reversed(runs)], trials)
    saved_as = f'attachment; filename="wattrun-{"trials" if trials else "runs"}.csv"'
    return Response(table, media_type="text/csv", headers={"Content-Disposition": saved_as})


@app.get("/compare")
def compare(user: GetUserDep, run: Annotated[list[str], Query(default_factory=list)]) -> Response:
    links = {"History": url("history")}
    if len(run) != 2:
        return message(400, "Choose two runs", "Tick exactly two runs in the history, then press Compare.", links)
    before, after = sorted(_with_keys(user, run), key=lambda one: one.summary.started)
    html = render_page(
        "ui/compare.html",
        runs=[before, after],
        figures=compare_figures(before.summary, after.summary),
        settings=compare_settings(before.summary, after.summary),
        url=url,
    )
    return framed(html, links)


@app.exception_handler(RefusalError)
def refused(request: Request, refusal: RefusalError) -> Response:
    return message(refusal.status, refusal.title, refusal.text)


@app.exception_handler(RequestValidationError)
def mistyped(request: Request, error: RequestValidationError) -> Response:
    problems = " ".join(f"{problem['loc'][-1]}: {problem['msg']}." for problem in error.errors())
    return message(400, "This address is not valid", problems, {"History": url("history")})


@app.exception_handler(HTTPException)
def unknown(request: Request, error: HTTPException) -> Response:
    # Airflow answers 403 to a token that it no longer knows, as after a change of its key.
    if error.status_code in (401, 403):
        login = {"Log in": f"{pages_path().removesuffix(PREFIX)}/"}
        return message(401, "Please log in", "Your login is missing or has expired. Log in to Airflow again.", login)
    return message(error.status_code, error.detail, "There is no such page.", {"History": url("history")})


def _report(summary: Summary) -> str:
    if page := stored_report(summary):
        return page
    note = "The API server cannot read this run's report in the store, so power over time is not shown."
    warnings = [*summary.warnings, note] if summary.report_uri else summary.warnings
    return render_report(summary.model_copy(update={"warnings": warnings}), [])


def _chosen(user: GetUserDep, dag_id: str | None, experiment: str | None) -> tuple[list[Run], list[str]]:
    if dag_id:
        require_access(user, dag_id)
    runs, unreadable = all_runs(user)
    if not runs and not may_read_any(user):
        raise RefusalError(403, "No access", "Ask an administrator for permission to read the XComs of a DAG.")
    return [r for r in runs if dag_id in (r.dag_id, None) and experiment in (r.summary.experiment, None)], unreadable


def _with_keys(user: GetUserDep, keys: list[str]) -> list[Run]:
    for key in keys:
        require_access(user, key.partition("/")[0])
    runs = {run.key: run for run in all_runs(user)[0]}
    if not runs.keys() >= set(keys):
        raise RefusalError(404, "Run not found", "It has been cleared or deleted.")
    return [runs[key] for key in keys]
