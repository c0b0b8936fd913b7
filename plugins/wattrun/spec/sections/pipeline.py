"""Where a run's results go besides the store."""

from typing import Annotated

from pydantic import Field

from wattrun.spec.values import Section, Use, shaped


class OutputSpec(Section):
    uri: Annotated[str | None, Use(path=True)] = Field(None, min_length=1)
    """A folder or `gs://` address where a green run publishes its rows. `{date}` stands for the run's date."""
    incremental: Annotated[bool, Use(shapes_results=True)] = False
    """Reuse the rows of input files that are unchanged since the last green run with the same model and settings."""


class TrackSpec(Section):
    mlflow: Annotated[str, shaped(r"https?://[^@?#\s]+", "an http(s) address that holds no password")] | None = None
    """An MLflow tracking server. Credentials come from MLflow's own environment variables."""
