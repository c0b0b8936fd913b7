"""Deal a run's shards into shares, and read back what has been done."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from wattrun.store.layout import RunFolder
from wattrun.store.records.groups import Ledger
from wattrun.store.records.plan import Plan, Trial
from wattrun.store.records.shards import Receipt, Shard, Share
from wattrun.store.records.workers import TrialFailure


def deal_shares(folder: RunFolder, shards: list[Shard], workers: int) -> list[int]:
    """Returns the rows of each share. A resume may deal the same shards to another number of workers."""
    shares = [Share(shards=shards[slot::workers]) for slot in range(workers)]
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda slot: folder.share(slot).write(shares[slot]), range(workers)))
        list(pool.map(lambda old: folder.shard_receipt(old.trial, old.shard).write_once(old), _by_slot(folder)))
    _forget_lost_outputs(folder)
    return [sum(shard.rows for shard in share.shards) for share in shares]


def read_shards(folder: RunFolder) -> list[Shard]:
    slots = range(len(folder.plan.read(Plan).slot_rows))
    shards = {shard.index: shard for slot in slots for shard in folder.share(slot).read(Share).shards}
    return [shards[index] for index in sorted(shards)]


def read_receipts(folder: RunFolder, plan: Plan) -> dict[str, list[Receipt]]:
    """By trial key, in the order of the shards."""
    found = {
        trial.key: {receipt.shard: receipt for receipt in folder.trial_receipts(trial.key).read_all(Receipt)}
        for trial in plan.trials
    }
    for receipt in _by_slot(folder):
        found[receipt.trial].setdefault(receipt.shard, receipt)
    return {key: [receipts[shard] for shard in sorted(receipts)] for key, receipts in found.items()}


def trial_failures(folder: RunFolder) -> dict[str, str]:
    """Why trials of a sweep were given up, by their names. A resume tries them again."""
    search = (folder.ledger.find(Ledger) or Ledger()).search.number
    return {failure.trial: failure.reason for failure in folder.trial_failures(search).read_all(TrialFailure)}


def unfinished_slots(folder: RunFolder, trials: Iterable[Trial], slots: Iterable[int]) -> list[int]:
    """Those of `slots` with a shard that lacks a receipt for one of `trials`."""
    finished = [folder.finished_shards(trial.key) for trial in trials]
    shards = {slot: {shard.index for shard in folder.share(slot).read(Share).shards} for slot in slots}
    return [slot for slot, indexes in shards.items() if not all(indexes <= done for done in finished)]


def _forget_lost_outputs(folder: RunFolder) -> None:
    """A shard whose output has since been deleted is done again."""
    for trial in folder.trials.names():
        outputs = set(folder.outputs(trial).names())
        for shard in folder.finished_shards(trial):
            if folder.output(trial, shard).name not in outputs:
                folder.root.fs.rm_file(folder.shard_receipt(trial, shard).uri)


def _by_slot(folder: RunFolder) -> list[Receipt]:
    """Format 1 kept receipts with the slot that earned them."""
    return [receipt for slot in folder.slots.names() for receipt in folder.receipts(int(slot)).read_all(Receipt)]
