"""The values that JSON lacks, each with how it is taken apart into plainer ones and rebuilt."""

import datetime
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

Zone = str | tuple[float, str | None] | None  # a name in the tz database, or an offset and its name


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


def _spans(ticks: np.ndarray, unit: str, name: object, step: str | None) -> pd.Index:
    return _with_step(pd.TimedeltaIndex(ticks.view(f"m8[{unit}]"), name=name), step)


def _with_step(index: pd.Index, step: str | None) -> pd.Index:
    with suppress(ValueError):  # another version of pandas may not know the name
        index.freq = step
    return index


def _index(values: np.ndarray, name: object, dtype: str | None = None) -> pd.Index:
    with suppress(TypeError, ValueError, NotImplementedError):  # not every type's name is parsed
        known = object if dtype == "str" and pd.__version__ < "3" else dtype
        return pd.Index(values, known, name=name, tupleize_cols=False)
    return pd.Index(values, name=name, tupleize_cols=False)


def _ticks(value: pd.Timestamp | pd.Timedelta) -> tuple[int, str]:
    return int(value.asm8.view("i8")), value.unit


def _index_parts(index: pd.Index) -> tuple[object, ...]:
    plain = isinstance(index.dtype, np.dtype)
    return index.to_numpy(None if plain else object), index.name, str(index.dtype)


# The key in the file: the type, its parts, and the value of those parts. Subtypes come first.
KINDS: dict[str, tuple[Any, Callable[[Any], Any], Callable[..., object]]] = {
    "float": (float, lambda v: [str(v)], float),
    "complex": (complex | np.complexfloating, lambda v: [v.real, v.imag], complex),
    "decimal": (Decimal, lambda v: [str(v)], Decimal),
    "fraction": (Fraction, lambda v: [str(v)], Fraction),
    "uuid": (UUID, lambda v: [str(v)], UUID),
    "path": (PurePath, lambda v: [str(v)], Path),
    "bytes": (bytes, lambda v: [v.hex()], bytes.fromhex),
    "slice": (slice, lambda v: [v.start, v.stop], slice),
    "tuple": (tuple, list, lambda *items: items),
    "frozenset": (frozenset, lambda v: [list(v)], frozenset),
    "mapping": (Mapping, lambda v: map(list, v.items()), lambda *pairs: dict(pairs)),
    "na": (type(pd.NA), lambda _: [None], lambda _: pd.NA),
    "nat": (type(pd.NaT), lambda _: [], lambda: pd.NaT),
    "moment": (
        datetime.datetime | np.datetime64,
        lambda v: [*_ticks(pd.Timestamp(v)), _zone(pd.Timestamp(v).tzinfo)],
        lambda tick, unit, zone: _in_zone(pd.Timestamp(np.datetime64(tick, unit)), zone),
    ),
    "span": (
        datetime.timedelta | np.timedelta64,
        lambda v: _ticks(pd.Timedelta(v)),
        lambda tick, unit: pd.Timedelta(np.timedelta64(tick, unit)),
    ),
    "date": (datetime.date, lambda v: [v.isoformat()], datetime.date.fromisoformat),
    "time": (datetime.time, lambda v: [v.isoformat()], datetime.time.fromisoformat),
    "period": (pd.Period, lambda v: [v.ordinal, v.freqstr], lambda n, f: pd.Period(None, f, n)),
    "interval": (pd.Interval, lambda v: [v.left, v.right, v.closed], pd.Interval),
    "series": (pd.Series, lambda v: [v.to_numpy(), v.index], pd.Series),
    "frame": (pd.DataFrame, lambda v: [v.to_numpy(), v.index, v.columns], pd.DataFrame),
    "range_index": (
        pd.RangeIndex,
        lambda v: [v.start, v.stop, v.step, v.name],
        lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    ),
    "levels": (
        pd.MultiIndex,
        lambda v: map(list, (v.levels, v.codes, v.names)),
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    "categories": (
        pd.CategoricalIndex,
        lambda v: [v.codes, v.categories, v.ordered, v.name],
        lambda *parts: pd.CategoricalIndex(pd.Categorical.from_codes(*parts[:3]), name=parts[3]),
    ),
    "intervals": (
        pd.IntervalIndex,
        lambda v: [v.left, v.right, v.closed, v.name],
        pd.IntervalIndex.from_arrays,
    ),
    "periods": (
        pd.PeriodIndex,
        lambda v: [v.asi8, v.freqstr, v.name],
        lambda ordinals, step, name: pd.PeriodIndex.from_ordinals(ordinals, freq=step, name=name),
    ),
    "time_index": (
        pd.DatetimeIndex,
        lambda v: [v.asi8, v.unit, _zone(v.tz), v.name, _step(v)],
        _times,
    ),
    "spans": (pd.TimedeltaIndex, lambda v: [v.asi8, v.unit, v.name, _step(v)], _spans),
    "index": (pd.Index, _index_parts, _index),
}
