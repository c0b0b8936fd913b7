"""Find what would stop a run on Compute Engine, with calls that change nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from wattrun.compute.gce.api import Api
from wattrun.compute.gce.bodies import image_of
from wattrun.compute.gce.causes import classify
from wattrun.compute.gce.checks import permissions, resources
from wattrun.compute.gce.checks.resources import Level, Verdicts
from wattrun.compute.gce.ownership import our_groups
from wattrun.compute.gce.problems import RefusedError
from wattrun.errors import WattrunError
from wattrun.spec.sections.compute import ComputeSpec, region_of
from wattrun.store.location import Credentials


@dataclass(frozen=True)
class Finding:
    subject: str
    level: Level
    message: str


def check_cloud(compute: ComputeSpec, store: str, credentials: Credentials | None) -> list[Finding]:
    api = Api(compute.project or "", credentials)
    try:
        our_groups(api)
    except WattrunError as error:
        advice = classify(error.problem).advice if isinstance(error, RefusedError) else ""
        return [Finding("access", "error", f"{error} {advice}".strip())]
    regions = dict.fromkeys(map(region_of, compute.zones))
    images = dict.fromkeys(image_of(compute, kind) for kind in compute.machine_types)
    checks: list[tuple[str, Callable[[Api, ComputeSpec], Verdicts]]] = [
        ("access", permissions.on_project),
        ("access", permissions.on_account),
        ("access", partial(permissions.on_bucket, store)),
        *(("image", partial(resources.image, image)) for image in images),
        ("machines", resources.machines),
        *(("quota", partial(resources.quota, region)) for region in [*regions, None]),
        *(("network", partial(resources.route_out, region)) for region in regions),
        ("reservation", resources.reservation),
        ("provisioning", resources.provisioning),
    ]
    findings = []
    for subject, check in checks:
        try:
            findings += [Finding(subject, level, message) for level, message in check(api, compute)]
        except WattrunError as error:
            findings.append(Finding(subject, "warning", f"Not checked. {error}"))
    return list(dict.fromkeys(findings))
