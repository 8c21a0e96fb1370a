"""Times that carry a zone are read as the clocks there show them."""

from collections.abc import Iterable
from datetime import tzinfo

lazy import pyarrow
lazy from pyarrow import compute

from lineal.errors import LinealError
from lineal.language import tr
from lineal.numerics.double_double import Array


def common_zone(zones: Iterable[tzinfo | None]) -> str:
    """The name of the zone that some times share: UTC if they differ, empty if they have none."""
    distinct = {id(zone): zone for zone in zones if zone is not None}  # some cannot be hashed
    names = set(map(_zone_name, distinct.values()))
    return "UTC" if len(names) > 1 else next(iter(names), "")


def _zone_name(zone: tzinfo) -> str:
    try:
        return pyarrow.timestamp("s", zone).tz
    except pyarrow.ArrowException, TypeError, ValueError:  # a zone with no portable name
        return "UTC"


def wall_times(instants: Array, zone: str) -> Array:
    """What clocks in the zone show at these times in UTC."""
    if zone == "UTC":
        return instants
    times = pyarrow.array(instants)
    try:
        local = compute.local_timestamp(times.cast(pyarrow.timestamp(times.type.unit, zone)))
    except pyarrow.ArrowInvalid:
        raise LinealError(
            tr(
                "This machine does not know the time zone {zone!r}. Install its time zone "
                "database, or give the times without a zone.",
                zone=zone,
            )
        ) from None
    return local.to_numpy(zero_copy_only=False)
