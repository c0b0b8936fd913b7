"""What groups and VMs do by themselves as time passes."""

import math
import time

from tests.support.compute_standin import errors, rules
from tests.support.compute_standin.guest import Guest
from tests.support.compute_standin.state import CHANNELS

SHUTDOWN_SECONDS = 10


def tick(state, host):
    for key, group in list(state.groups.items()):
        if group.insert["status"] != "DONE":
            if state.now() >= group.due:
                _finish_insert(state, key, group)
            continue
        for vm in list(group.vms.values()):
            _advance(state, vm, host)
        if group.delete and not group.vms and state.now() >= group.due:
            del state.groups[key]
            state.end(group.delete)


def start_deleting(state, vm):
    if vm.action != "DELETING":
        vm.action, vm.due = "DELETING", state.now() + state.settings.delete_seconds
        shut_down(state, vm, SHUTDOWN_SECONDS)


def shut_down(state, vm, notice):
    if vm.billing:
        vm.status, vm.power_cut = "STOPPING", state.now() + notice
        if vm.guest and notice:
            vm.guest.signal()


def cut_power(vm, now):
    if vm.billing:
        vm.billed_seconds += max(0, now - vm.billed_since)
    if vm.guest:
        vm.record, vm.guest = vm.guest.destroy(), None
    vm.status, vm.power_cut = "TERMINATED", math.inf


def _finish_insert(state, key, group):
    script = state.take("group", group.zone)
    failure = script.what if script else rules.group_operation_error(group.properties)
    state.end(group.insert, failure)
    if failure:
        state.first_shown.setdefault(group.zone, time.time())
        del state.groups[key]
    else:
        for _ in range(group.body["targetSize"]):
            state.add_vm(group)


def _advance(state, vm, host):
    now, scheduling = state.now(), vm.group.properties.get("scheduling", {})
    # When the clock jumps, a VM has still ended when its time ran out.
    end = min(now, _limit(scheduling, vm.started)) if vm.started else now
    if vm.started and now >= _limit(scheduling, vm.started):
        start_deleting(state, vm)
    if vm.status == "STOPPING" and (now >= vm.power_cut or not (vm.guest and vm.guest.busy)):
        if vm.action != "DELETING" or now >= vm.due:
            cut_power(vm, end)
    elif vm.guest and vm.guest.is_off(now - vm.started):
        cut_power(vm, end)
    if now < vm.due:
        return
    if vm.action == "DELETING":
        if not vm.billing:
            del vm.group.vms[vm.name]
    elif vm.status == "TERMINATED" and rules.repairs(vm.group.body):
        vm.action, vm.status = "RECREATING", None
    elif vm.status == "STAGING":
        _boot(state, vm, host)
    elif vm.action != "NONE" and now < _limit(scheduling, math.inf):
        _try_to_create(state, vm)


def _limit(scheduling, started):
    if "terminationTime" in scheduling:
        return rules.termination_time(scheduling)
    return started + float(scheduling.get("maxRunDuration", {}).get("seconds", math.inf))


def _try_to_create(state, vm):
    group, settings, now = vm.group, state.settings, state.now()
    queues = group.properties.get("scheduling", {}).get("provisioningModel") == "FLEX_START"
    held = sum(
        other.billing for each in state.groups.values() if each.zone == group.zone for other in each.vms.values()
    )
    script = state.take("vm", group.zone, group.properties["machineType"], lambda script: held >= script.room)
    if script and now < vm.asked + script.after:
        script.times += 1
        vm.status = "PROVISIONING"
    elif script:
        _fail(state, vm, script.what, script.channels)
    elif failure := _over_quota(state, group):
        _fail(state, vm, failure, () if queues else CHANNELS)
    elif held >= settings.capacity.get(group.zone, math.inf):
        if now < vm.asked + settings.stockout_seconds:
            vm.status = "PROVISIONING"
        else:
            _fail(state, vm, errors.stockout(), () if queues else CHANNELS)
    elif now < state.last_arrival.get(group.zone, -math.inf) + settings.arrival_seconds:
        vm.status = "PENDING"
    else:
        vm.status, vm.due, vm.billed_since = "STAGING", now + settings.start_seconds, now
        state.last_arrival[group.zone] = now


def _over_quota(state, group):
    for metric, use in rules.quota_use(group.properties).items():
        region = None if str(metric).endswith("_ALL_REGIONS") else group.region
        if use and in_use(state, metric, region) + use > (limit := limit_of(state, metric, region)):
            return errors.quota(metric, limit, region=region)
    return None


def limit_of(state, metric, region):
    settings = state.settings
    if metric == "GPUS_ALL_REGIONS":
        return math.inf if settings.global_gpu_quota is None else settings.global_gpu_quota
    return settings.gpu_quota.get(region, math.inf) if "GPU" in metric else settings.quotas.get(metric, math.inf)


def in_use(state, metric, region):
    groups = [group for group in state.groups.values() if region in (None, group.region)]
    return sum(
        rules.quota_use(group.properties).get(metric, 0) * sum(vm.billing for vm in group.vms.values())
        for group in groups
    )


def _fail(state, vm, failure, channels):
    vm.status, vm.due = None if channels else "PENDING", state.now() + state.settings.retry_seconds
    plain = errors.error(failure["code"], f"Instance '{vm.name}' creation failed: {failure['message']}")
    if "last_attempt" in channels:
        vm.last_error = plain
    if "list_errors" in channels:
        details = {"action": "CREATING", "instance": vm.link}
        vm.group.errors = [
            {"error": plain, "timestamp": state.timestamp(), "instanceActionDetails": details},
            *vm.group.errors[:499],
        ]
    if "operations" in channels:
        state.end(state.begin("insert", vm.link), failure)
    if channels:
        state.first_shown.setdefault(vm.group.zone, time.time())


def _boot(state, vm, host):
    # Whether real groups clear lastAttempt is not known, so it is left in place: the harder case for a reader.
    vm.action, vm.status, vm.started = "NONE", "RUNNING", state.now()
    state.end(state.begin("insert", vm.link))
    settings, metadata = state.settings, vm.group.metadata
    if not state.take("hang", vm.group.zone) and settings.boots and "startup-script" in metadata:
        vm.guest = Guest(metadata, f"{host}/vms/{vm.name}", settings.guest_env, settings.prebuilt)
