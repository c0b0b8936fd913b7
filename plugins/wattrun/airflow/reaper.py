"""The reaper's task."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from airflow.sdk import BaseOperator, Context

from wattrun.airflow.discovery import load_experiments
from wattrun.airflow.hooks import ConnectionCredentials
from wattrun.compute import reaper
from wattrun.errors import WattrunError, describe
from wattrun.spec.sections.compute import ComputeSpec
from wattrun.spec.validation import validate


class ReapOperator(BaseOperator):
    """Delete wattrun's overdue groups and templates, and return their names.

    It looks in the project of each experiment file in `experiments`, with that experiment's connection, and in
    `projects`, a list or comma-separated text, with `gcp_conn_id`.
    """

    template_fields = ("projects", "gcp_conn_id", "impersonation_chain")

    def __init__(
        self,
        *,
        experiments: Path | str | None = None,
        projects: str | Sequence[str] = (),
        gcp_conn_id: str = "google_cloud_default",
        impersonation_chain: str | Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.experiments = experiments
        self.projects = projects
        self.gcp_conn_id = gcp_conn_id
        self.impersonation_chain = impersonation_chain

    def execute(self, context: Context) -> list[str]:
        from wattrun.compute.gce.backend import GceBackend

        problems: list[str] = []
        places = {(spec.project, ConnectionCredentials.of(spec)): spec for spec in self._settings(problems)}
        if not places:
            self.log.info("No Google Cloud project is configured, so there is nothing to reap.")
        deleted = []
        for (project, credentials), compute in places.items():
            try:
                backend = GceBackend(compute, credentials)
                groups = reaper.overdue(backend)
                for group in groups:
                    self.log.warning("Deleting %s", reaper.describe_overdue(group))
                reaper.reap(backend, groups)
                deleted += [group.name for group in groups]
            except Exception as error:  # Whatever is wrong with one project, the others still get their turn.
                problems.append(f"{project}: {describe(error)}")
        if problems:
            raise WattrunError("\n".join(problems))
        return deleted

    def _settings(self, problems: list[str]) -> list[ComputeSpec]:
        experiments, broken = load_experiments(Path(self.experiments)) if self.experiments else ([], [])
        for error in broken:
            self.log.warning("This file's project is not being watched: %s", error)
        found = [experiment.compute for experiment in experiments if experiment.compute.project]
        access = {"gcp_conn_id": self.gcp_conn_id, "impersonation_chain": self.impersonation_chain}
        for project in self.projects.replace(",", " ").split() if isinstance(self.projects, str) else self.projects:
            try:
                found.append(validate(ComputeSpec, {"project": project, **access}, section=("compute",)))
            except WattrunError as error:
                problems.append(str(error))
        return found
