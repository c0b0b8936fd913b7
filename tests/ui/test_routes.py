import csv
import io
from urllib.parse import quote

import jwt
import pytest

from tests.support.api_server import JWT_SECRET, add_run, client, publish, stored
from tests.support.pages import Page
from tests.support.summaries import MARKUP, summary

pytestmark = pytest.mark.xdist_group("routes")


def routes(dag_id):
    return [
        f"/wattrun/dags/{dag_id}/runs/first/report",
        f"/wattrun/report?run={dag_id}/summarize/first",
        f"/wattrun/history?dag_id={dag_id}",
        f"/wattrun/history.csv?dag_id={dag_id}",
        f"/wattrun/compare?run=reviews/summarize/second&run={dag_id}/summarize/first",
    ]


def report(session, run_id, **query):
    answer = session.get(f"/wattrun/dags/reviews/runs/{quote(run_id, safe='')}/report", params=query)
    return Page(answer.raise_for_status().text)


@pytest.mark.parametrize("route", [*routes("reviews"), "/wattrun/history", "/wattrun/history.csv", "/wattrun/compare"])
def test_anonymous_requests_get_401(url, route):
    assert client(url).get(route).status_code == 401


@pytest.mark.parametrize("route", routes("secret") + routes("guarded"))
def test_denied_dags_get_403(admin, viewer, route):
    assert (admin.get(route).status_code, viewer.get(route).status_code) == (200, 403)


@pytest.mark.parametrize("route", ["/wattrun/history", "/wattrun/history.csv"])
def test_lists_leave_out_denied_dags(admin, viewer, route):
    names = ["reviews", "secret-work", "guarded-work"]
    assert [name for name in names if name in admin.get(route).text] == names
    assert [name for name in names if name in viewer.get(route).text] == ["reviews"]


@pytest.mark.parametrize("route", ["/wattrun/docs", "/wattrun/openapi.json", "/wattrun/redoc"])
def test_there_are_no_unguarded_extras(url, route):
    assert client(url).get(route).status_code == 404


def test_the_browsers_cookie_is_a_login(url, viewer):
    cookie = {"Cookie": "_token=" + viewer.headers["Authorization"].removeprefix("Bearer ")}
    assert [client(url).get(route, headers=cookie).status_code for route in routes("reviews")] == [200] * 5


def test_tab_shows_the_stored_report(viewer):
    assert "Power of vm-of-reviews over time" in [
        svg["aria-label"] for svg in report(viewer, "first").find("svg", "chart")
    ]


def test_tab_is_kind_before_there_is_a_summary(admin, viewer):
    add_run(admin, "reviews", "running", {"summarize": {"another": "task's own use of the key"}})
    assert "No energy report yet" in report(viewer, "running").text


def test_tab_shows_the_figures_when_the_store_is_out_of_reach(admin, viewer, home):
    publish(admin, "reviews", stored(home / "moved", summary(run_id="moved")))
    (home / "moved").rename(home / "away")
    text = report(viewer, "moved").text
    assert "Energy 12 kJ" in text
    assert "cannot read this run's report" in text


def test_xcom_cannot_name_the_file_that_is_shown(admin, viewer, home):
    for run_id, target in (
        ("other-run", next(home.glob("secret/**/summary.json"))),
        ("any-file", home / "passwords.json"),
    ):
        report_uri = str(target).replace("summary.json", "report.html")
        publish(admin, "reviews", summary(run_id=run_id, summary_uri=str(target), report_uri=report_uri))
        text = report(viewer, run_id).text
        assert "cannot read this run's report" in text
        assert "vm-of-secret" not in text
        assert '"admin"' not in text


def test_only_the_theme_script_may_run(viewer):
    answer = viewer.get(routes("reviews")[0])
    (script,) = Page(answer.text).find("script")
    policy = answer.headers["Content-Security-Policy"].split("; ")
    assert {"default-src 'none'", f"script-src 'nonce-{script['nonce']}'"} <= set(policy)


def test_tab_links_the_other_experiments_of_its_run_and_no_other_run(admin, viewer):
    other = summary(experiment="photos", run_id="pair").model_dump(mode="json")
    publish(admin, "reviews", summary(run_id="pair"), **{"second.summarize": other})
    page = report(viewer, "pair", task="summarize")
    assert [link["href"] for link in page.find("a", "button")] == ["?task=second.summarize"]
    assert report(viewer, "pair", task="second.summarize").text.startswith("photos")


def test_a_cleared_run_is_not_listed_twice_or_with_its_old_figures(admin, viewer):
    publish(admin, "reviews", summary(experiment="cleared", run_id="again", cost_usd=1))
    task = "/api/v2/dags/reviews/dagRuns/again/taskInstances/summarize"
    admin.patch(task, json={"new_state": "success"}).raise_for_status()
    admin.post("/api/v2/dags/reviews/dagRuns/again/clear", json={"dry_run": False}).raise_for_status()
    entry = {"key": "summary", "value": summary(experiment="cleared", cost_usd=2).model_dump(mode="json")}
    # Airflow 3.3 drops the old value only when the task starts again.
    admin.delete(f"{task}/xcomEntries/summary")
    admin.post(f"{task}/xcomEntries", json=entry).raise_for_status()
    rows = csv.DictReader(io.StringIO(viewer.get("/wattrun/history.csv?experiment=cleared").text))
    assert [row["cost_usd"] for row in rows] == ["2.0"]


def test_markup_shows_as_text_on_every_page(admin, viewer):
    publish(admin, "reviews", summary(5, run_id=MARKUP, status="failed", error=MARKUP, settings={"note": MARKUP}))
    history = Page(viewer.get("/wattrun/history").text)
    (key,) = (box["value"] for box in history.find("input") if MARKUP in box["value"])
    compared = Page(viewer.get("/wattrun/compare", params={"run": [key, "reviews/summarize/first"]}).text)
    tab = report(viewer, MARKUP)
    assert key == f"reviews/summarize/{MARKUP}"
    assert (tab.text.count(MARKUP), compared.text.count(MARKUP)) == (4, 2)
    echoed = Page(viewer.get("/wattrun/history", params={"experiment": MARKUP}).text)
    assert not any(page.find("img") for page in (history, compared, tab, echoed))


def test_comparison_puts_the_older_run_first(viewer):
    text = Page(viewer.get(routes("reviews")[4]).text).text
    assert "Energy per 1,000 rows 45 J 36 J -20.0%" in text
    assert "Data of 2026-12-01 2026-12-02" in text
    assert "inference.batch_size 64 128" in text


@pytest.mark.parametrize(("query", "status"), [("", 400), ("run=reviews/summarize/first", 400), ("run=a&run=b", 404)])
def test_comparison_needs_two_runs_that_exist(viewer, query, status):
    assert viewer.get(f"/wattrun/compare?{query}").status_code == status


def test_plugin_adds_a_tab_and_a_page_below_airflows_own_path(admin):
    (plugin,) = [one for one in admin.get("/api/v2/plugins").json()["plugins"] if one["name"] == "wattrun"]
    assert {view["destination"]: view["href"] for view in plugin["external_views"]} == {
        "dag_run": "/airflow/wattrun/dags/{DAG_ID}/runs/{RUN_ID}/report",
        "nav": "/airflow/wattrun/history",
    }
    assert admin.get("/api/v2/plugins/importErrors").json()["import_errors"] == []


@pytest.mark.parametrize(
    ("route", "status", "words"),
    [
        ("dags/reviews/runs/never/report", 404, "reviews has no run never"),
        ("dags/nothing/runs/first/report", 404, "Run not found"),
        ("history?page=0", 400, "page: Input should be greater than or equal to 1"),
        ("history?page=two", 400, "This address is not valid"),
        ("histroy", 404, "There is no such page"),
    ],
)
def test_a_wrong_address_gets_a_page_that_says_so(viewer, route, status, words):
    answer = viewer.get(f"/wattrun/{route}")
    assert (answer.status_code, answer.headers["Content-Type"]) == (status, "text/html; charset=utf-8")
    assert words in Page(answer.text).text


def test_a_user_without_access_is_told_so(url, admin):
    answer = client(url, "outsider").get("/wattrun/history")
    assert answer.status_code == 403
    assert "Ask an administrator" in answer.text


@pytest.mark.parametrize("key", [JWT_SECRET, JWT_SECRET[::-1]], ids=["expired", "from before a change of key"])
@pytest.mark.parametrize("header", ["Authorization: Bearer ", "Cookie: _token="])
def test_an_old_login_is_asked_to_log_in(url, viewer, key, header):
    token = viewer.headers["Authorization"].removeprefix("Bearer ")
    old = jwt.encode(
        jwt.decode(token, options={"verify_signature": False}) | {"exp": 1}, jwt.Key.load(key, "HS512"), "HS512"
    )
    answer = client(url).get("/wattrun/history", headers=dict([(header + old).split(": ")]))
    assert answer.status_code == 401
    assert "Please log in" in answer.text


def test_an_empty_csv_has_its_header(viewer):
    assert viewer.get("/wattrun/history.csv?experiment=none&trials=true").text.startswith("experiment,run_id,")
