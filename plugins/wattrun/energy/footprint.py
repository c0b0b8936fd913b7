"""Prices and carbon intensities: the user's own, or those of the dated tables. NOTICE credits the sources."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from wattrun.errors import near_miss
from wattrun.spec.experiment import Experiment
from wattrun.spec.sections.compute import region_of
from wattrun.spec.sections.energy import EnergySpec

JOULES_PER_KWH = 3.6e6

# Cloud Carbon Footprint, March 2024.
_FLEET_PUE = 1.1
_PUE = {
    "us-central1": 1.11,
    "us-east4": 1.08,
    "europe-west1": 1.09,
    "europe-west4": 1.07,
    "europe-north1": 1.09,
    "asia-east1": 1.12,
    "asia-southeast1": 1.13,
}


@dataclass(frozen=True)
class Rate:
    value: float | None
    basis: str
    """A sentence: where the value came from, or why it is unknown."""


@cache
def _table(name: str) -> Any:
    return json.loads((files("wattrun.energy") / "tables" / f"{name}.json").read_bytes())


def usd_per_hour(experiment: Experiment, zone: str, machine_type: str) -> Rate:
    compute, own, advice = experiment.compute, experiment.energy.usd_per_hour, "set energy.usd_per_hour."
    if own is not None:
        return Rate(own, f"${own:g} an hour, from energy.usd_per_hour.")
    if zone == "local":
        return Rate(None, f"Cost is unknown, since this machine has no list price; {advice}")
    if compute.accelerator and machine_type.startswith("n1-"):
        return Rate(None, f"Cost is unknown, since the price table lacks the attached {compute.accelerator}; {advice}")
    table, region, spot = _table("prices"), region_of(zone), compute.provisioning == "spot"
    price = table["machine_types"].get(machine_type, {}).get(region, [None, None])[spot]
    if price is None:
        return Rate(None, f"Cost is unknown, since the price table lacks {machine_type} in {region}; {advice}")
    kind = {"standard": "on demand", "spot": "spot", "flex-start": "on demand, which flex-start discounts"}
    return Rate(
        price,
        f"{machine_type} in {region} at ${price:g} an hour ({kind[compute.provisioning]}), "
        f"from {table['source']} of {table['date']}; disks, network and discounts are left out.",
    )


def grams_per_joule(energy: EnergySpec, zone: str, year: int) -> Rate:
    """Grams of CO2e for each joule that the devices use, with the data centre's overhead."""
    region = (energy.region or "").strip().lower() if zone == "local" else region_of(zone)
    table = _table("grid")
    if energy.grid_gco2e_per_kwh is not None:
        grid, origin = energy.grid_gco2e_per_kwh, "energy.grid_gco2e_per_kwh"
    elif years := table["regions"].get(region):
        nearest = min(years, key=lambda known: (abs(int(known) - year), -int(known)))
        stand_in = "" if int(nearest) == year else f", the nearest year on record to {year}"
        grid, origin = years[nearest], f"{region} in {nearest}{stand_in}, from {table['source']}"
    elif region:
        hint = near_miss(region, table["regions"]) if zone == "local" else ""
        return Rate(None, f"CO2e is unknown, since {region} has no grid figure; set energy.grid_gco2e_per_kwh.{hint}")
    else:
        return Rate(None, "CO2e is unknown, since no grid is named; set energy.region or energy.grid_gco2e_per_kwh.")
    pue = energy.pue or (_PUE.get(region, _FLEET_PUE) if region else 1)
    return Rate(grid * pue / JOULES_PER_KWH, f"{grid:g} g CO2e per kWh ({origin}), with a PUE of {pue:g}.")
