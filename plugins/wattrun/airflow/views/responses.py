"""Pages as responses, and the pages that say no."""

import secrets
from dataclasses import dataclass
from urllib.parse import urlencode

from fastapi import Response
from fastapi.responses import HTMLResponse

from wattrun.airflow.views import pages_path
from wattrun.report.pages import render_page


@dataclass
class RefusalError(Exception):
    status: int
    title: str
    text: str


def url(route: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value is not None})
    return f"{pages_path()}/{route}?{given}".removesuffix("?")


def message(status: int, title: str, text: str, links: dict[str, str] | None = None) -> Response:
    return framed(render_page("ui/message.html", title=title, text=text), links or {}, status)


def framed(page: str, links: dict[str, str], status: int = 200) -> Response:
    """Add the links and Airflow's theme. Only that script may run, whatever a stored report holds."""
    nonce = secrets.token_urlsafe()
    policy = (
        f"default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-{nonce}'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'self'"
    )
    page = page.replace("<nav></nav>", render_page("ui/frame.html", links=links, nonce=nonce), 1)
    return HTMLResponse(page, status, {"Content-Security-Policy": policy, "Cache-Control": "no-store"})
