"""The API's methods. Each takes the state, the request's parameters and its body."""

import re

from tests.support.compute_standin import lifecycle, rules
from tests.support.compute_standin.errors import HttpError, error, invalid, not_found
from tests.support.compute_standin.state import API, ManagedGroup

METHODS = {}


def method(name):
    return lambda function: METHODS.setdefault(name, function)


def page(state, params, items, key="items"):
    if "filter" in params:
        match = re.fullmatch(r'(\w+) eq "(.*)"', params["filter"])
        if not match or "orderBy" in params:
            raise invalid("filter", params["filter"], "Invalid list filter expression.")
        items = [item for item in items if re.fullmatch(match[2], item.get(match[1], ""))]
    if params.get("orderBy") == "creationTimestamp desc":
        items = items[::-1]
    start = int(params.get("pageToken", 0))
    end = start + min(state.settings.page_size, int(params.get("maxResults", 500)))
    return ({key: items[start:end]} if items else {}) | ({"nextPageToken": str(end)} if end < len(items) else {})


def _template_path(project, name):
    return f"projects/{project}/global/instanceTemplates/{name}"


def _template(state, path):
    if path not in state.templates:
        raise not_found(path)
    return state.templates[path]


def _group(state, params, settled=False):
    key = params["project"], params["zone"], params["instanceGroupManager"]
    if key not in state.groups:
        raise not_found("projects/{}/zones/{}/instanceGroupManagers/{}".format(*key))
    group = state.groups[key]
    if settled and (group.delete or group.insert["status"] != "DONE"):
        raise HttpError(400, "resourceNotReady", f"The resource '{group.link}' is not ready")
    return group


def _already_exists(path):
    return HttpError(409, "alreadyExists", f"The resource '{path}' already exists")


@method("instanceTemplates.insert")
def insert_template(state, params, body):
    path = _template_path(params["project"], body["name"])
    if path in state.templates:
        raise _already_exists(path)
    rules.check_template(body, state.now(), state.settings)
    state.templates[path] = body | {"selfLink": f"{API}/{path}"}
    return _quick(state, "insert", f"{API}/{path}")


def _quick(state, kind, target, failure=None):
    """An operation that is RUNNING in the reply, and DONE by the time that anyone asks."""
    operation = state.begin(kind, target)
    reply = dict(operation)
    state.end(operation, failure)
    return reply


@method("instanceTemplates.get")
def get_template(state, params, body):
    return _template(state, _template_path(params["project"], params["instanceTemplate"]))


@method("instanceTemplates.list")
def list_templates(state, params, body):
    prefix = _template_path(params["project"], "")
    return page(state, params, [template for path, template in state.templates.items() if path.startswith(prefix)])


@method("instanceTemplates.delete")
def delete_template(state, params, body):
    path = _template_path(params["project"], params["instanceTemplate"])
    link = _template(state, path)["selfLink"]
    for group in state.groups.values():
        if group.body["instanceTemplate"].endswith(path):
            message = f"The instance_template resource '{path}' is already being used by '{group.link}'"
            if state.take("late_refusal"):
                return _quick(state, "delete", link, error("RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", message))
            raise HttpError(400, "resourceInUseByAnotherResource", message)
    del state.templates[path]
    return _quick(state, "delete", link)


@method("instanceGroupManagers.insert")
def insert_group(state, params, body):
    key = params["project"], params["zone"], body["name"]
    if key in state.groups:
        raise _already_exists(state.groups[key].link)
    properties = _template(state, body["instanceTemplate"].removeprefix(f"{API}/"))["properties"]
    kind, zone = properties["machineType"], params["zone"]
    if (zone, kind) in state.settings.absent_types or not rules.MACHINE_TYPE.fullmatch(kind):
        raise invalid(
            "resource.instanceTemplate", kind, f"Machine type with name '{kind}' does not exist in zone '{zone}'."
        )
    for attached in properties.get("guestAccelerators", []):
        if (zone, attached["acceleratorType"]) in state.settings.absent_types:
            raise not_found(f"projects/{params['project']}/zones/{zone}/acceleratorTypes/{attached['acceleratorType']}")
    rules.check_group(body, properties)
    group = state.groups[key] = ManagedGroup(params["project"], zone, body, properties)
    group.insert = state.begin("compute.instanceGroupManagers.insert", group.link)
    group.due = state.now() + state.settings.insert_seconds
    return group.insert


def _manager(group):
    size = sum(vm.action != "DELETING" for vm in group.vms.values())
    stable = all(vm.action == "NONE" for vm in group.vms.values())
    return group.body | {
        "zone": group.zone_link,
        "selfLink": group.link,
        "targetSize": size,
        "status": {"isStable": stable},
    }


@method("instanceGroupManagers.get")
def get_group(state, params, body):
    return _manager(_group(state, params))


@method("instanceGroupManagers.aggregatedList")
def list_groups(state, params, body):
    for script in state.scripts:
        if script.kind == "refusal" and script.zone and not script.subject and script.times > 0:
            raise HttpError(*script.what)
    reply = page(
        state, params, [_manager(group) for group in state.groups.values() if group.project == params["project"]]
    )
    scopes = {"zones/asia-east1-a": {"warning": {"code": "NO_RESULTS_ON_PAGE", "message": "There are no results."}}}
    for manager in reply.get("items", []):
        scope = scopes.setdefault(f"zones/{manager['zone'].rpartition('/')[2]}", {"instanceGroupManagers": []})
        scope["instanceGroupManagers"].append(manager)
    return reply | {"items": scopes}


@method("instanceGroupManagers.delete")
def delete_group(state, params, body):
    group = _group(state, params, settled=True)
    if script := state.take("delete", group.zone):
        return _quick(state, "compute.instanceGroupManagers.delete", group.link, script.what)
    group.delete = state.begin("compute.instanceGroupManagers.delete", group.link)
    group.due = state.now() + state.settings.delete_seconds
    for vm in group.vms.values():
        lifecycle.start_deleting(state, vm)
    return group.delete


@method("instanceGroupManagers.listManagedInstances")
def list_members(state, params, body):
    members = [
        {"name": vm.name, "instance": vm.link, "currentAction": vm.action}
        | ({"instanceStatus": vm.status} if vm.status else {})
        | ({"lastAttempt": {"errors": {"errors": [vm.last_error]}}} if vm.last_error else {})
        for vm in _group(state, params).vms.values()
    ]
    return page(state, params, members, "managedInstances")


@method("instanceGroupManagers.listErrors")
def list_errors(state, params, body):
    if unsupported := params.keys() & {"filter", "orderBy"}:
        raise invalid(unsupported.pop(), "", "Not supported.")
    return page(state, params, _group(state, params).errors)


@method("instanceGroupManagers.createInstances")
def create_members(state, params, body):
    group = _group(state, params, settled=True)
    for name in (config["name"] for config in body["instances"]):
        if name in group.vms or not re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name):
            raise invalid("resource.instances", name, "The name is taken or malformed.")
        state.add_vm(group, name)
    return _quick(state, "compute.instanceGroupManagers.createInstances", group.link)


@method("instanceGroupManagers.deleteInstances")
def delete_members(state, params, body):
    group = _group(state, params, settled=True)
    for link in body["instances"]:
        vm = group.vms.get(link.partition(f"zones/{group.zone}/instances/")[2])
        if vm:
            lifecycle.start_deleting(state, vm)
        elif not body.get("skipInstancesOnValidationError") or "/instances/" not in link:
            raise invalid("resource.instances", link, "The instance is not a member of the group.")
    return _quick(state, "compute.instanceGroupManagers.deleteInstances", group.link)


@method("instances.getSerialPortOutput")
def serial_output(state, params, body):
    vm = state.every_vm.get(params["instance"])
    if vm is None or vm.name not in vm.group.vms:
        raise not_found(params["instance"])
    if vm.status != "RUNNING":
        raise HttpError(400, "resourceNotReady", f"The resource '{vm.link}' is not ready")
    return {"contents": (vm.guest.serial if vm.guest else "")[int(params.get("start", 0)) :]}


@method("zoneOperations.get")
@method("globalOperations.get")
def get_operation(state, params, body):
    operation = state.operations.get(params["operation"])
    if operation is None or operation.get("zone", "").rpartition("/")[2] != params.get("zone", ""):
        raise not_found(f"projects/{params['project']}/zones/{params.get('zone')}/operations/{params['operation']}")
    return operation


@method("zoneOperations.list")
def list_operations(state, params, body):
    zone = f"{API}/projects/{params['project']}/zones/{params['zone']}"
    return page(state, params, [operation for operation in state.operations.values() if operation.get("zone") == zone])
