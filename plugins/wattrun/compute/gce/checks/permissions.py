"""Whether the caller may do all that a run does. Google will not say what the VMs' own account may do."""

from urllib.parse import quote

from wattrun.compute.gce.api import CALL_SECONDS, Api, custom_endpoint, identity
from wattrun.compute.gce.checks.resources import Verdicts
from wattrun.errors import WattrunError
from wattrun.spec.sections.compute import ComputeSpec

_NEEDED_OF_ROLE = {
    "roles/compute.instanceAdmin.v1": [
        *(f"compute.instanceTemplates.{verb}" for verb in ("create", "delete", "get", "useReadOnly")),
        *(f"compute.instanceGroupManagers.{verb}" for verb in ("create", "delete", "get", "update")),
        "compute.globalOperations.get",
        "compute.zoneOperations.get",
        "compute.zoneOperations.list",
        "compute.instances.getSerialPortOutput",
    ],
    "roles/iam.serviceAccountUser": ["iam.serviceAccounts.actAs"],
    "roles/storage.objectUser": [f"storage.objects.{verb}" for verb in ("create", "delete", "get", "list")],
}


def on_project(api: Api, compute: ComputeSpec) -> Verdicts:
    path = f"v1/projects/{api.project}:testIamPermissions"
    return _test(api, "roles/compute.instanceAdmin.v1", f"the project {api.project}", "cloudresourcemanager", path)


def on_account(api: Api, compute: ComputeSpec) -> Verdicts:
    account = compute.service_account or api.get("Projects.get").get("defaultServiceAccount")
    if not account:
        yield "error", f"{api.project} has no default account for VMs. Set compute.service_account."
        return
    path = f"v1/projects/-/serviceAccounts/{account}:testIamPermissions"
    yield from _test(api, "roles/iam.serviceAccountUser", f"the VMs' account, {account}", "iam", path)


def on_bucket(store: str, api: Api, compute: ComputeSpec) -> Verdicts:
    bucket = store.removeprefix("gs://").partition("/")[0]
    path = f"storage/v1/b/{quote(bucket, safe='')}/iam/testPermissions"
    return _test(api, "roles/storage.objectUser", f"gs://{bucket}", "storage", path)


def _test(api: Api, role: str, resource: str, service: str, path: str) -> Verdicts:
    from google.auth.exceptions import GoogleAuthError
    from google.auth.transport.requests import AuthorizedSession
    from requests import RequestException

    needed, endpoint = _NEEDED_OF_ROLE[role], custom_endpoint()
    url, asked = f"{endpoint or f'https://{service}.googleapis.com'}/{path}", {"permissions": needed}
    try:
        with AuthorizedSession(identity(api.credentials, endpoint)) as session:
            if service == "storage":
                reply = session.get(url, params=asked, timeout=CALL_SECONDS)
            else:
                reply = session.post(url, json=asked, timeout=CALL_SECONDS)
        answer = reply.json()
    except (RequestException, GoogleAuthError) as error:
        raise WattrunError(f"Google gave no answer about {role} on {resource}: {error}") from None
    if not reply.ok:
        raise WattrunError(f"Google refused to test {role} on {resource}: {answer.get('error', {}).get('message')}")
    if lacking := [permission for permission in needed if permission not in answer.get("permissions", [])]:
        yield "error", f"You need {role} on {resource}, as you lack {', '.join(lacking)}."
    else:
        yield "ok", f"You have what a run needs of {role} on {resource}."
