"""The plugin. Every task process loads this module, so the pages are imported only when one is asked for."""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any
from urllib.parse import quote

from airflow.plugins_manager import AirflowPlugin

from wattrun.airflow.views import PREFIX, pages_path

# The UI draws an icon as a picture, so one colouring must show on light, on dark and on the selected entry's blue.
_ICON = "data:image/svg+xml," + quote(
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="#fcd34d" stroke="#92400e" stroke-width="1.5" '
    'stroke-linejoin="round"><path d="M14 2 4 14h7l-1 8 10-12h-7z"/></svg>'
)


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
            "icon": _ICON,
        },
        {
            "name": "Energy",
            "destination": "nav",
            "url_route": "wattrun-history",
            "href": pages_path() + "/history",
            "icon": _ICON,
        },
    ]
