"""pandas' indexes and the values in them, taken apart into plainer ones and put together."""

import datetime
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePath
from uuid import UUID

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

Zone = str | tuple[float, str | None] | None  # a name in the tz database, or an offset and its name


def take_apart(value: object) -> tuple[str, list[object]] | None:
    """Return a key of `BUILDERS` and its arguments, or None for a value of another kind."""
    if isinstance(value, pd.Index):
        return _index_parts(value)
    match value:
        case _ if value is pd.NaT:
            return "nat", []
        case datetime.datetime() | np.datetime64():
            moment = pd.Timestamp(value)
            return "moment", [int(moment.asm8.view("i8")), moment.unit, _zone(moment.tzinfo)]
        case datetime.timedelta() | np.timedelta64():
            span = pd.Timedelta(value)
            return "span", [int(span.asm8.view("i8")), span.unit]
        case pd.Period():
            return "period", [value.ordinal, value.freqstr]
        case datetime.time():
            return "time", [value.isoformat()]
        case bytes():
            return "bytes", [value.hex()]
        case frozenset():
            return "frozenset", [list(value)]
        case complex() | np.complexfloating():
            return "complex", [value.real, value.imag]
        case Decimal() | Fraction() | UUID():
            return type(value).__name__.lower(), [str(value)]
        case PurePath():
            return "path", [str(value)]
    return None


def _index_parts(index: pd.Index) -> tuple[str, list[object]]:
    match index:
        case pd.RangeIndex():
            return "range_index", [index.start, index.stop, index.step, index.name]
        case pd.MultiIndex():
            return "levels", [list(index.levels), list(index.codes), list(index.names)]
        case pd.CategoricalIndex():
            return "categories", [index.codes, index.categories, index.ordered, index.name]
        case pd.IntervalIndex():
            return "intervals", [index.left, index.right, index.closed, index.name]
        case pd.PeriodIndex():
            return "periods", [index.asi8, index.freqstr, index.name]
        case pd.DatetimeIndex():
            return "time_index", [index.asi8, index.unit, _zone(index.tz), index.name, _step(index)]
        case pd.TimedeltaIndex():
            return "spans", [index.asi8, index.unit, index.name, _step(index)]
    plain = isinstance(index.dtype, np.dtype)
    return "index", [index.to_numpy(None if plain else object), index.name, str(index.dtype)]


def _zone(zone: datetime.tzinfo | None) -> Zone:
    if zone is None:
        return None
    # dateutil names a zone by its file.
    if found := re.fullmatch(r"tzfile\('(?:.*zoneinfo/)?(\w.*)'\)", repr(zone)):
        return f"dateutil/{found[1]}"
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):  # zoneinfo, pytz
        return name
    if (offset := zone.utcoffset(None)) is not None:
        name = zone.tzname(None)
        return offset.total_seconds(), None if name == str(datetime.timezone(offset)) else name
    return "UTC"  # the machine's own zone has no name that another would know


def _in_zone(times: pd.Timestamp | pd.DatetimeIndex, zone: Zone) -> pd.Timestamp | pd.DatetimeIndex:
    if isinstance(zone, tuple):
        offset, name = datetime.timedelta(seconds=zone[0]), zone[1]
        fixed = datetime.timezone(offset, name) if name else datetime.timezone(offset)
        return times.tz_localize("UTC").tz_convert(fixed)
    return times.tz_localize("UTC").tz_convert(zone) if zone else times


def _step(index: pd.DatetimeIndex | pd.TimedeltaIndex) -> str | None:
    """Return the frequency, if its name says all of it. A calendar of holidays has no name."""
    with suppress(ValueError):
        if index.freq is not None and to_offset(index.freqstr) == index.freq:
            return index.freqstr
    return None


def _times(
    ticks: np.ndarray, unit: str, zone: Zone, name: object, step: str | None = None
) -> pd.Index:
    index = _in_zone(pd.DatetimeIndex(ticks.view(f"M8[{unit}]"), name=name), zone)
    return _with_step(index, step)


def _with_step(index: pd.Index, step: str | None) -> pd.Index:
    with suppress(ValueError):  # another version of pandas may not know the name
        index.freq = step
    return index


def _index(values: np.ndarray, name: object, dtype: str | None = None) -> pd.Index:
    with suppress(TypeError, ValueError, NotImplementedError):  # not every type's name is parsed
        known = object if dtype == "str" and pd.__version__ < "3" else dtype
        return pd.Index(values, known, name=name, tupleize_cols=False)
    return pd.Index(values, name=name, tupleize_cols=False)


BUILDERS: dict[str, Callable[..., object]] = {
    "nat": lambda: pd.NaT,
    "moment": lambda tick, unit, zone: _in_zone(pd.Timestamp(np.datetime64(tick, unit)), zone),
    "span": lambda tick, unit: pd.Timedelta(np.timedelta64(tick, unit)),
    "period": lambda ordinal, step: pd.Period(ordinal=ordinal, freq=step),
    "time": datetime.time.fromisoformat,
    "bytes": bytes.fromhex,
    "frozenset": frozenset,
    "complex": complex,
    "decimal": Decimal,
    "fraction": Fraction,
    "uuid": UUID,
    "path": Path,
    "index": _index,
    "range_index": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "levels": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "categories": lambda codes, kinds, ordered, name: pd.CategoricalIndex(
        pd.Categorical.from_codes(codes, kinds, ordered), name=name
    ),
    "intervals": pd.IntervalIndex.from_arrays,
    "periods": lambda ordinals, step, name: pd.PeriodIndex.from_ordinals(
        ordinals, freq=step, name=name
    ),
    "time_index": _times,
    "spans": lambda ticks, unit, name, step: _with_step(
        pd.TimedeltaIndex(ticks.view(f"m8[{unit}]"), name=name), step
    ),
}
