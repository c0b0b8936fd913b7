"""Every path in the store."""

from dataclasses import dataclass

from wattrun.store.location import Location


@dataclass(frozen=True)
class Store:
    """Shared folders start with an underscore, which no experiment's name can."""

    root: Location

    def code(self, code_hash: str) -> Location:
        return self.root / f"_code/{code_hash}.zip"

    def model(self, model_hash: str) -> Location:
        return self.root / f"_models/{model_hash}"

    @property
    def staged_data(self) -> Location:
        return self.root / "_data"

    @property
    def frames(self) -> Location:
        """DataFrames that were given as data."""
        return self.staged_data / "frames"

    @property
    def exports(self) -> Location:
        """Models exported to ONNX, a folder for each revision."""
        return self.root / "_exports"

    @property
    def turns(self) -> Location:
        return self.root / "_turns"

    @property
    def machines(self) -> Location:
        """The local backend's groups."""
        return self.root / "_machines"

    @property
    def caches(self) -> dict[str, Location]:
        """The folders whose entries can be made again."""
        return {
            "Models": self.root / "_models",
            "Exported models": self.exports,
            "Converted models": self.root / "_conversions",
            "Code": self.root / "_code",
            "Unpacked code": self.machines / "code",
            "Data": self.staged_data,
            "DataFrames": self.frames,
        }

    def experiments(self) -> list[str]:
        return [name for name in self.root.names() if not name.startswith(("_", "."))]

    def history(self, experiment: str) -> Location:
        """A copy of every summary, in one flat folder."""
        return self.root / f"{experiment}/history"

    def reusable(self, experiment: str, key: str) -> Location:
        return self.root / f"{experiment}/reusable/{key}.json"

    def runs(self, experiment: str) -> Location:
        return self.root / f"{experiment}/runs"

    def folders(self, experiment: str, run_key: str) -> Location:
        """Holds a numbered RunFolder for each time that the run was started afresh."""
        return self.runs(experiment) / run_key


@dataclass(frozen=True)
class RunFolder:
    root: Location

    @property
    def store(self) -> Store:
        return Store(self.root.parent.parent.parent.parent)

    @property
    def plan(self) -> Location:
        return self.root / "plan.json"

    @property
    def files(self) -> Location:
        return self.root / "files.json"

    @property
    def ledger(self) -> Location:
        return self.root / "attempts.json"

    @property
    def summary(self) -> Location:
        return self.root / "summary.json"

    @property
    def report(self) -> Location:
        return self.root / "report.html"

    @property
    def slots(self) -> Location:
        return self.root / "slots"

    def share(self, slot: int) -> Location:
        return self.root / f"slots/{slot:03d}/share.json"

    def assignment(self, slot: int) -> Location:
        """The slot's newest order."""
        return self.root / f"slots/{slot:03d}/order.json"

    def receipts(self, slot: int) -> Location:
        """Only format 1 has these."""
        return self.root / f"slots/{slot:03d}/receipts"

    def receipt(self, slot: int, trial: str, shard: int) -> Location:
        return self.receipts(slot) / f"{trial}.{shard:06d}.json"

    @property
    def trials(self) -> Location:
        return self.root / "trials"

    def trial_receipts(self, trial: str) -> Location:
        return self.root / f"trials/{trial}/receipts"

    def shard_receipt(self, trial: str, shard: int) -> Location:
        return self.trial_receipts(trial) / f"{shard:06d}.json"

    def finished_shards(self, trial: str) -> set[int]:
        return {int(name.removesuffix(".json")) for name in self.trial_receipts(trial).names()}

    def tuning(self, trial: str) -> Location:
        return self.root / f"trials/{trial}/tuning.json"

    def outputs(self, trial: str) -> Location:
        return self.root / f"trials/{trial}/output"

    def output(self, trial: str, shard: int) -> Location:
        return self.outputs(trial) / f"part-{shard:06d}.parquet"

    def rejects(self, trial: str) -> Location:
        return self.root / f"trials/{trial}/rejects"

    def shard_rejects(self, trial: str, shard: int) -> Location:
        return self.rejects(trial) / f"part-{shard:06d}.parquet"

    def receipt_of_rejects(self, trial: str, name: str) -> Location:
        return self.shard_receipt(trial, int(name.removeprefix("part-").removesuffix(".parquet")))

    def orders(self, vm: str) -> Location:
        return self.root / f"orders/{vm}"

    @property
    def vms(self) -> Location:
        return self.root / "vms"

    def vm(self, name: str) -> Location:
        return self.vms / f"{name}.json"

    @property
    def statuses(self) -> Location:
        return self.root / "workers"

    def status(self, vm: str) -> Location:
        return self.statuses / f"{vm}.json"

    @property
    def releases(self) -> Location:
        return self.root / "releases"

    def release(self, vm: str) -> Location:
        return self.releases / f"{vm}.json"

    def order(self, vm: str, key: str) -> Location:
        return self.orders(vm) / f"{key}.json"

    def halt(self, search: int) -> Location:
        return self.root / f"searches/{search}/halt.json"

    def searcher(self, search: int) -> Location:
        """Which of several cleared `infer` tasks gets VMs for all."""
        return self.root / f"searches/{search}/searcher.json"

    def claims(self, search: int, slot: int) -> Location:
        """The shards of a share that other VMs have taken on."""
        return self.root / f"searches/{search}/claims/{slot:03d}"

    def trial_failures(self, search: int) -> Location:
        return self.root / f"searches/{search}/failures"

    def samples(self, vm: str) -> Location:
        """A VM's power samples, in immutable segments."""
        return self.root / f"samples/{vm}"
