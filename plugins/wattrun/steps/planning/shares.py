"""Deal a run's shards into shares, and read back what has been done."""

from concurrent.futures import ThreadPoolExecutor

from wattrun.store.layout import RunFolder
from wattrun.store.records.plan import Plan
from wattrun.store.records.shards import Receipt, Shard, Share


def deal_shares(folder: RunFolder, shards: list[Shard], workers: int) -> list[int]:
    """Returns the rows of each share. A resume may deal the same shards to another number of workers."""
    shares = [Share(shards=shards[slot::workers]) for slot in range(workers)]
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda slot: folder.share(slot).write(shares[slot]), range(workers)))
        list(pool.map(lambda old: folder.shard_receipt(old.trial, old.shard).write_once(old), _by_slot(folder)))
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


def _by_slot(folder: RunFolder) -> list[Receipt]:
    """Format 1 kept receipts with the slot that earned them."""
    return [receipt for slot in folder.slots.names() for receipt in folder.receipts(int(slot)).read_all(Receipt)]
