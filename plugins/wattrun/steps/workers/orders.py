"""Tell VMs what to do."""

import time
from concurrent.futures import ThreadPoolExecutor

from wattrun.steps.context import RunContext
from wattrun.store.layout import RunFolder
from wattrun.store.records.groups import Ledger
from wattrun.store.records.workers import Order


def send_first_orders(run: RunContext, ledger: Ledger, vms: dict[int, str]) -> None:
    """`vms` has a VM for each slot that is to start."""
    group_of = {vm: attempt.group.name for attempt in ledger.current for vm in attempt.vms}

    def give(slot: int, vm: str) -> None:
        order = run.folder.assignment(slot).find(Order)
        if order is None or order.vm != vm:
            number, search = order.number + 1 if order else 1, ledger.search.number
            order = Order(slot=slot, vm=vm, group=group_of[vm], search=search, number=number, issued=time.time())
        send(order, run.folder)

    if run.runs_workers:
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(give, vms, vms.values()))


def order_after(lost: Order, vm: str, group: str) -> Order:
    return lost.but(vm=vm, group=group, number=lost.number + 1, issued=time.time())


def send(order: Order, folder: RunFolder) -> None:
    """Safe to repeat, so a try that was cut short between the two writes is made good by the next."""
    if not (inbox := folder.order(order.vm, order.key)).exists():
        folder.assignment(order.slot).write(order)
        inbox.write(order)
