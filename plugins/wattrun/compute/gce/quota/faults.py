"""How far a quota error reaches, and whether waiting could ever help."""

import re

from wattrun.compute.gce.problems import Problem, last_part
from wattrun.compute.gce.quota.needs import Need
from wattrun.store.records.groups import Fault, Scope

_OTHER_WAYS = {"_GB": " or compute.disk_gb", "_ADDRESSES": ", or set compute.external_ip to false"}


def quota_fault(problem: Problem, need: Need | None) -> Fault:
    """Read the error's details, or its message where the channel carries nothing else."""
    info = problem.details.get("quotaInfo", {})
    named = re.search(r"Quota '([\w-]+)'", problem.message)
    metric = named[1] if named else last_part(info.get("metricName", "")).upper()
    stated = re.search(r"Limit: (\d+(?:\.\d+)?)", problem.message)
    limit = info.get("limit", float(stated[1]) if stated else None)
    place = re.search(r"in (region|zone) ([-a-z0-9]+)", problem.message)
    where: dict[str, str] = info.get("dimensions") or ({place[1]: place[2]} if place else {})

    scope: Scope
    if "global" in where or "globally" in problem.message or metric.endswith("_ALL_REGIONS"):
        scope = "everything"
    elif "zone" in where:
        scope = "zone"
    elif metric == "IN_USE_ADDRESSES":
        scope = "region"
    else:
        scope = "region_gpu" if "GPU" in metric else "region_machine_type"
    never_enough = limit is not None and (limit == 0 or (need is not None and limit < need.of(metric, scope)))
    other_way = next((way for ending, way in _OTHER_WAYS.items() if metric.endswith(ending)), "")
    located = where.get("zone") or where.get("region")
    return Fault(
        code=problem.code,
        message=problem.message,
        rules_out=scope,
        shortage=not never_enough,
        quota=metric or "unnamed",
        detail=", ".join(filter(None, [metric, "" if limit is None else f"limit {limit:g}"])),
        advice=" ".join(filter(None, ["Ask for more", metric, "quota", located and f"in {located}"]))
        + f", or lower compute.size{other_way}.",
    )
