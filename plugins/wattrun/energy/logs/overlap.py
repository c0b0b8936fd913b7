"""Find energy that would be counted twice: that of one device, over one stretch of time."""

from collections.abc import Iterable

from wattrun.energy.logs.integration import Span

# CodeCarbon and many wrappers stamp in whole seconds.
EDGE_SECONDS = 1
# How far a local time can be from UTC.
ZONE_SECONDS = 14 * 3600


def first_overlap[Owner](spans: Iterable[tuple[Span, Owner]]) -> tuple[Owner, Owner] | None:
    """The owners of two spans that may be of the same time, unless they are known to be of different devices."""
    ordered = sorted(spans, key=lambda pair: pair[0].start)
    reach = ZONE_SECONDS if len({span.zone for span, _ in ordered}) > 1 else 0
    for at, (span, owner) in enumerate(ordered):
        for later, other in map(ordered.__getitem__, range(at + 1, len(ordered))):
            if later.start >= span.end + reach:
                break
            shared = min(span.end, later.end) - later.start
            is_same_time = span.zone != later.zone or shared > min(EDGE_SECONDS, (later.end - later.start) / 2)
            if is_same_time and all(later.names.get(role, name) == name for role, name in span.names.items()):
                return owner, other
    return None
