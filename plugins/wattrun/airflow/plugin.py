"""The plugin. Every task process loads this module, so the pages are imported only when one is asked for."""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any
from urllib.parse import quote

from airflow.plugins_manager import AirflowPlugin

from wattrun.airflow.views import PREFIX, pages_path

_BOLT = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="{}" stroke-width="2" '
    'stroke-linejoin="round"><path d="M14 2 4 14h7l-1 8 10-12h-7z"/></svg>'
)
_LIGHT_ICON, _DARK_ICON = ("data:image/svg+xml," + quote(_BOLT.format(ink)) for ink in ("#27272a", "#e4e4e7"))


class _Pages:
    async def __call__(
        self, scope: MutableMapping[str, Any], receive: Callable[[], Awaitable[Any]], send: Callable[[Any], Any]
    ) -> None:
        from wattrun.airflow.views.app import app

        await app(scope, receive, send)


class WattrunPlugin(AirflowPlugin):
    name = "wattrun"
    fastapi_apps = [{"name": "wattrun", "url_prefix": PREFIX, "app": _Pages()}]
    external_views = [
        {
            "name": "Energy report",
            "destination": "dag_run",
            "url_route": "wattrun-report",
            "href": pages_path() + "/dags/{DAG_ID}/runs/{RUN_ID}/report",
            "icon": _LIGHT_ICON,
            "icon_dark_mode": _DARK_ICON,
        },
        {
            "name": "Energy",
            "destination": "nav",
            "url_route": "wattrun-history",
            "href": pages_path() + "/history",
            "icon": _LIGHT_ICON,
            "icon_dark_mode": _DARK_ICON,
        },
    ]
