"""Dates and times as names."""

from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from typing import Any


def key_names(keys: list[Any]) -> list[Any]:
    """These keys, with names for the times. One with a zone, or a period, is named as it prints."""
    # pandas's missing time is the one that differs from itself.
    local = [
        key
        for key in keys
        if isinstance(key, date | time) and key == key and not getattr(key, "tzinfo", None)
    ]
    names = moment_names(local)
    return [names.get(key, str(key)) if hasattr(key, "strftime") else key for key in keys]


def moment_names(cells: Iterable[Any]) -> dict[Any, str]:
    """Dates and times in ISO form, to the second, and all as short as the longest allows."""
    days: dict[Any, str] = {}
    seconds: dict[Any, int] = {}
    for cell in cells:
        if isinstance(cell, timedelta):
            seconds[cell] = round(cell.total_seconds())
            continue
        if isinstance(cell, time):
            moment = datetime.combine(date.min, cell)
        else:
            moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
        # Times that are filled down by adding an hour drift by fractions of a second.
        moment = min(moment, datetime.max - timedelta(seconds=1)) + timedelta(seconds=0.5)
        seconds[cell] = 3600 * moment.hour + 60 * moment.minute + moment.second
        if not isinstance(cell, time):
            days[cell] = moment.date().isoformat()
    has_clock = any(seconds[cell] for cell in days)
    has_seconds = any(each % 60 for each in seconds.values())
    texts = {}
    for cell, count in seconds.items():
        minutes, second = divmod(abs(count), 60)
        clock = "-" * (count < 0) + f"{minutes // 60:02}:{minutes % 60:02}"
        clock += f":{second:02}" * has_seconds
        texts[cell] = clock if cell not in days else days[cell] + f" {clock}" * has_clock
    return texts
