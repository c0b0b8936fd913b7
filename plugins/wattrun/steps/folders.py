"""Decide whether a run resumes in its last folder or starts a new one."""

from wattrun.spec.experiment import Experiment
from wattrun.store.layout import RunFolder, Store
from wattrun.store.location import Credentials, Location


class RunFolders:
    """The numbered folders of one run id."""

    def __init__(self, experiment: Experiment, key: str, credentials: Credentials | None) -> None:
        self.store = Store(Location(experiment.store, credentials))
        self._root = self.store.folders(experiment.name, key)

    def fresh(self) -> RunFolder:
        """The first folder after the last plan. At most it holds the summary of a try that was never planned."""
        last = self.last_planned()
        return RunFolder(self._root / str(int(last.root.name) + 1 if last else 1))

    def last_planned(self) -> RunFolder | None:
        names = sorted(filter(str.isdigit, self._root.names()), key=int, reverse=True)
        folders = (RunFolder(self._root / name) for name in names)
        return next((folder for folder in folders if folder.plan.exists()), None)
