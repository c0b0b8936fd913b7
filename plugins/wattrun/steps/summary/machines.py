"""What became of one machine's part of a run: its VMs, its trials, and whether that can be green."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

from wattrun.steps.planning.shares import read_receipts, trial_failures
from wattrun.steps.summary.audit import audit_rows
from wattrun.steps.summary.billing import billed_vms
from wattrun.steps.summary.trials import Finished, summarize_trial
from wattrun.store.layout import RunFolder
from wattrun.store.records.accounts import EnergyAccount, Footprint
from wattrun.store.records.groups import Attempt, Ledger
from wattrun.store.records.plan import Plan
from wattrun.store.records.summary import MachineSummary, Summary
from wattrun.store.records.vms import VmRecord

if TYPE_CHECKING:
    from wattrun.energy.accounting.accounts import Accounts


@dataclass(frozen=True)
class MachineOutcome:
    summary: MachineSummary
    trials: list[Finished]
    attempts: list[Attempt]
    vms: list[VmRecord]
    accounts: Accounts
    fault: str | None
    """What makes the whole run red."""


def machine_outcome(folder: RunFolder, error: str | None) -> MachineOutcome:
    """`error` is what went wrong in the earlier steps, if anything did."""
    from wattrun.energy.accounting.accounts import account

    plan, attempts = folder.plan.read(Plan), (folder.ledger.find(Ledger) or Ledger()).attempts
    receipts, vms, failures = read_receipts(folder, plan), billed_vms(folder), trial_failures(folder)
    accounts = account(plan.experiment, vms, [*chain(*receipts.values())], folder.samples)
    workers = {receipt.vm for receipt in chain(*receipts.values())}
    machine_type = ", ".join(sorted({vm.machine_type for vm in vms if vm.name in workers})) or None
    names = [*dict.fromkeys(trial.name for trial in plan.trials)]
    audits: dict[str, str] = {}
    for trial in plan.trials:
        folder.outputs(trial.key).remove_drafts()
        if problem := trial.name not in failures and audit_rows(plan, trial, receipts[trial.key], folder):
            audits.setdefault(trial.name, problem)
    errors = {name: error or problem for name, problem in audits.items()} | failures
    trials = [
        summarize_trial(name, plan, folder, receipts, accounts.trials, machine_type, errors.get(name)) for name in names
    ]
    summary = MachineSummary(
        trials=names,
        machine_type=machine_type or plan.experiment.compute.machine_types[0],
        error=error or next(iter(audits.values()), None),
        seconds=max(vm.end for vm in vms) - attempts[0].started if vms else None,
        joules=accounts.energy.joules,
        cost_usd=accounts.cost_usd,
    )
    # Among several machines, one that could not be had is marked, as long as nothing of it is left.
    unavailable = attempts and all(one.outcome == "failed" and one.deleted for one in attempts) and not workers
    return MachineOutcome(
        summary, trials, attempts, vms, accounts, None if plan.comparison and unavailable else summary.error
    )


def with_totals(summary: Summary, outcomes: Sequence[MachineOutcome]) -> Summary:
    """The machines' accounts, added up. A sum with an unknown part is unknown."""
    parts = [one.accounts for one in outcomes if one.vms] or [outcomes[0].accounts]
    energies, footprints = [part.energy for part in parts], [part.footprint for part in parts]

    def total(field: str, among: Sequence[object]) -> float | None:
        figures = [getattr(one, field) for one in among]
        return None if None in figures else sum(figures)

    def by_key(field: str) -> dict[str, float]:
        tables = [getattr(energy, field) for energy in energies]
        return {key: sum(table.get(key, 0) for table in tables) for key in chain(*tables)} if all(tables) else {}

    def joined(field: str) -> str:
        return " ".join(dict.fromkeys(getattr(footprint, field) for footprint in footprints))

    energy = EnergyAccount(
        **{field: total(field, energies) for field in ("joules", "measured_joules", "estimated_joules")},
        phases=by_key("phases"),
        devices=by_key("devices"),
        sources=[*dict.fromkeys(source for energy in energies for source in energy.sources)],
        unknown_because=next(filter(None, (energy.unknown_because for energy in energies)), None),
        vms=[vm for energy in energies for vm in energy.vms],
    )
    return summary.but(
        energy=energy,
        cost_usd=total("cost_usd", parts),
        co2e_grams=total("co2e_grams", parts),
        footprint=Footprint(cost_basis=joined("cost_basis"), carbon_basis=joined("carbon_basis")),
        warnings=[*dict.fromkeys(chain(summary.warnings, *(part.warnings for part in parts)))],
    )
