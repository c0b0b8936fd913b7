"""Prices and carbon intensities: the user's own, or those of the dated tables. NOTICE credits the sources."""

import json
import math
import time
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from wattrun.errors import near_miss
from wattrun.spec.experiment import Experiment
from wattrun.spec.machines import attached_gpus
from wattrun.spec.sections.compute import ComputeSpec, region_of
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
    """The price of one VM with its GPUs, or of this machine."""
    if (own := experiment.energy.usd_per_hour) is not None:
        return Rate(own, f"${own:g} an hour, from energy.usd_per_hour.")
    return list_price(experiment.compute, zone, machine_type)


def list_price(compute: ComputeSpec, zone: str, machine_type: str) -> Rate:
    if zone == "local":
        return _no_price("this machine has no list price")
    table, region = _table("prices"), region_of(zone)
    name, source = machine_type, f"{table['source']} of {table['date']}"
    parts = [("machine_types", machine_type, 1.0)]
    if gpus := attached_gpus(machine_type, compute):
        parts.append(("accelerators", gpus.model, gpus.count))
        name, source = f"{name} with {gpus}", f"{source} and {table['accelerator_source']}"
    price = 0.0
    for section, part, number in parts:
        each = table[section].get(part, {}).get(region, [None, None])[compute.provisioning == "spot"]
        if each is None:
            return _no_price(f"the price table lacks {part} in {region}")
        price = round(price + number * each, 4)
    terms = {"standard": "on demand", "spot": "spot", "flex-start": "on demand, which flex-start discounts"}
    return Rate(
        price,
        f"{name} in {region} at ${price:g} an hour ({terms[compute.provisioning]}), "
        f"from {source}; disks, network and discounts are left out.",
    )


def _no_price(reason: str) -> Rate:
    return Rate(None, f"Cost is unknown, since {reason}; set energy.usd_per_hour.")


def preferred_zones(
    compute: ComputeSpec, machine_type: str, prefer: Literal["listed", "cheapest", "greenest"]
) -> list[str]:
    """Zones that tie stay as they were listed, and those with no figure come last."""

    def figure(zone: str) -> float:
        if prefer == "cheapest":
            rate = list_price(compute, zone, machine_type)
        else:
            rate = grams_per_joule(EnergySpec(), zone, time.gmtime().tm_year)
        return math.inf if rate.value is None else rate.value

    return compute.zones if prefer == "listed" else sorted(compute.zones, key=figure)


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
