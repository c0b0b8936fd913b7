"""Links into the Cloud console."""

from urllib.parse import quote, urlencode

from wattrun.store.records.groups import Group

_CONSOLE = "https://console.cloud.google.com"


def group_url(project: str, group: Group) -> str:
    return f"{_CONSOLE}/compute/instanceGroups/details/{group.zone}/{group.name}?{urlencode({'project': project})}"


def logs_query(project: str, group: Group) -> str:
    """Finds what the group's VMs printed, under the names that newer and older images log it by."""
    logs = " OR ".join(
        f'"projects/{project}/logs/{name}"' for name in ("google_metadata_script_runner", "GCEMetadataScripts")
    )
    return f'resource.type="gce_instance" logName=({logs}) labels.instance_name:"{group.name}-"'


def logs_url(project: str, group: Group) -> str:
    query = quote(logs_query(project, group), safe="")
    return f"{_CONSOLE}/logs/query;query={query};duration=P30D?{urlencode({'project': project})}"
