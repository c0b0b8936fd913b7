"""The pages in Airflow's UI. They run in the API server."""

from urllib.parse import urlsplit

from airflow.configuration import conf

PREFIX = "/wattrun"


def pages_path() -> str:
    """Where the pages are, also when Airflow is served below a path."""
    return urlsplit(conf.get("api", "base_url", fallback="")).path.rstrip("/") + PREFIX
