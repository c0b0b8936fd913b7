"""The routes. Each needs a login, and gets its runs from `runs`, which checks the user's access to their DAGs."""

import math
import secrets
from typing import Annotated
from urllib.parse import urlencode

from airflow.api_fastapi.core_api.security import GetUserDep
from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic_core import to_jsonable_python

from wattrun.airflow.views import pages_path
from wattrun.airflow.views.runs import Run, all_runs, runs_of
from wattrun.report.comparison import compare_figures, compare_settings
from wattrun.report.csv_export import to_csv
from wattrun.report.pages import render_page
from wattrun.report.render import render_report
from wattrun.report.rows import RunRow, records
from wattrun.report.trends import total, trend_charts

RUNS_PER_PAGE = 50

app = FastAPI(openapi_url=None)


@app.get("/dags/{dag_id}/runs/{run_id:path}/report")
def report(user: GetUserDep, dag_id: str, run_id: str, task: str | None = None) -> Response:
    # Its imports are slow, and the other pages can do without them.
    from wattrun.airflow.views.stored import stored_report

    runs = sorted(runs_of(user, dag_id, run_id), key=lambda run: run.task_id)
    run = next((run for run in runs if task in (run.task_id, None)), None)
    if run is None:
        waiting = _message(
            "No energy report yet",
            "If this run holds a wattrun experiment, its report appears here once the summarize task has ended.",
        )
        waiting.headers["Refresh"] = "5"
        return waiting
    page = stored_report(run.summary)
    if page is None:
        note = "The API server cannot read this run's report in the store, so power over time is not shown."
        warnings = [*run.summary.warnings, note] if run.summary.report_uri else run.summary.warnings
        page = render_report(run.summary.model_copy(update={"warnings": warnings}), [])
    links = {other.summary.experiment: other.url for other in runs if other is not run}
    return _framed(page, links | {"History": _url("history", dag_id=dag_id, experiment=run.summary.experiment)})


@app.get("/history")
def history(
    user: GetUserDep, dag_id: str | None = None, experiment: str | None = None, page: Annotated[int, Query(ge=1)] = 1
) -> Response:
    runs = _chosen(user, dag_id, experiment)
    if not runs:
        return _message("No runs yet", "Trigger an experiment's DAG, and its figures will be listed here.")
    by_experiment: dict[str, list[RunRow]] = {name: [] for name in sorted({run.row.experiment for run in runs})}
    for run in runs:
        by_experiment[run.row.experiment].append(run.row)
    pages = math.ceil(len(runs) / RUNS_PER_PAGE)
    page = min(page, pages)
    html = render_page(
        "ui/history.html",
        experiments=by_experiment,
        runs=runs[(page - 1) * RUNS_PER_PAGE : page * RUNS_PER_PAGE],
        page=page,
        pages=pages,
        total=total,
        trend_charts=trend_charts,
        url=_url,
        chosen={"dag_id": dag_id, "experiment": experiment},
    )
    links = {"All experiments": _url("history")} if dag_id or experiment else {}
    for title, trials in ("Runs as CSV", None), ("Trials as CSV", "true"):
        links[title] = _url("history.csv", dag_id=dag_id, experiment=experiment, trials=trials)
    return _framed(html, links)


@app.get("/history.csv")
def history_csv(
    user: GetUserDep, dag_id: str | None = None, experiment: str | None = None, trials: bool = False
) -> Response:
    summaries = [run.summary for run in reversed(_chosen(user, dag_id, experiment))]
    table = to_csv(to_jsonable_python(records(summaries, trials)))
    saved_as = f'attachment; filename="wattrun-{"trials" if trials else "runs"}.csv"'
    return Response(table, media_type="text/csv", headers={"Content-Disposition": saved_as})


@app.get("/compare")
def compare(user: GetUserDep, run: Annotated[list[str], Query(default_factory=list)]) -> Response:
    if len(run) != 2:
        return _message("Choose two runs", "Tick exactly two runs in the history, then press Compare.", 400)
    found = [match for key in run for match in _with_key(user, key)]
    if len(found) != 2:
        return _message("Run not found", "One of these runs has been cleared or deleted.", 404)
    before, after = sorted(found, key=lambda one: one.summary.started.timestamp())
    html = render_page(
        "ui/compare.html",
        runs=[before, after],
        figures=compare_figures(before.summary, after.summary),
        settings=compare_settings(before.summary, after.summary),
    )
    return _framed(html, {"History": _url("history")})


@app.exception_handler(HTTPException)
def refuse(request: Request, refusal: HTTPException) -> Response:
    if refusal.status_code == 401:
        return _message("Not logged in", "Log in to Airflow, then open this page again.", 401)
    return _message("No access", refusal.detail, refusal.status_code)


def _chosen(user: GetUserDep, dag_id: str | None, experiment: str | None) -> list[Run]:
    runs = runs_of(user, dag_id) if dag_id else all_runs(user)
    return [run for run in runs if experiment in (run.summary.experiment, None)]


def _with_key(user: GetUserDep, key: str) -> list[Run]:
    dag_id, _, rest = key.partition("/")
    return [run for run in runs_of(user, dag_id, rest.partition("/")[2]) if run.key == key][:1]


def _url(route: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value is not None})
    return f"{pages_path()}/{route}?{given}".removesuffix("?")


def _message(title: str, text: str, status: int = 200) -> Response:
    return _framed(render_page("ui/message.html", title=title, text=text), {"History": _url("history")}, status)


def _framed(page: str, links: dict[str, str], status: int = 200) -> Response:
    """Add the links and Airflow's theme. Only that script may run, whatever a stored report holds."""
    nonce = secrets.token_urlsafe()
    policy = (
        f"default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-{nonce}'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'self'"
    )
    page = page.replace("<nav></nav>", render_page("ui/frame.html", links=links, nonce=nonce), 1)
    return HTMLResponse(page, status, {"Content-Security-Policy": policy, "Cache-Control": "no-store"})
