"""The folders of one run id: a numbered one for each time that it started afresh."""

from wattrun.compute.backend import WorkerBoot
from wattrun.spec.experiment import Experiment
from wattrun.spec.sweep import by_machine
from wattrun.steps.context import GroupRequest
from wattrun.steps.naming import owner_name
from wattrun.store.layout import RunFolder, Store
from wattrun.store.location import Credentials, Location
from wattrun.store.records.plan import Plan


class RunFolders:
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


def machine_folders(first: RunFolder, experiment: Experiment) -> list[RunFolder]:
    """Each machine that is compared runs in a folder of its own: 1, 1.2, 1.3. The first holds the summary."""
    others = range(2, len(by_machine(experiment)) + 1)
    return [first, *(RunFolder(first.root.at(f"{first.root.uri}.{number}")) for number in others)]


def planned_requests(first: RunFolder) -> list[GroupRequest]:
    """What a planned run asks for, for each of its machines."""
    plan = first.plan.read(Plan)
    return [request_for(one, one.plan.read(Plan)) for one in machine_folders(first, plan.comparison or plan.experiment)]


def request_for(folder: RunFolder, plan: Plan) -> GroupRequest:
    experiment, (number, *machine) = plan.experiment, folder.root.name.split(".")
    owner = owner_name(experiment.name, experiment.store, folder.root.parent.name, *machine)
    code_uri = folder.store.code(plan.code_hash).uri
    return GroupRequest(
        owner=owner,
        prefix=f"{owner}-{number}",
        experiment=experiment.name,
        compute=experiment.compute,
        size=len(plan.slot_rows),
        boot=WorkerBoot(run_uri=folder.root.uri, code_uri=code_uri, code_hash=plan.code_hash),
    )
