"""The texts that spell a time."""

import re
from datetime import date

WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))

YEAR = re.compile("[+-]?[0-9]{4}")
FRACTION = r"(?:[.,](?P<fraction>\d+))?"
GAP = f"[{WHITE_SPACE}]*"
OFFSET = r"(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?"
ZONE = f"{GAP}(?:UTC|GMT|Z(?: ?UTC)?|{OFFSET}(?-i: UTC)?)?"
DATE = r"(?P<year>\d{4}|[+-]\d{4,100})(?P<mark>[-/])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)"
SPELLINGS = [
    DATE,
    rf"{DATE}T{GAP}(?P<hour>\d\d?){ZONE}",
    rf"{DATE}[T ]{GAP}(?P<hour>\d\d?):(?P<minute>\d\d?)(?::(?P<second>\d\d?){FRACTION})? *(?P<half>[AP]M)?{ZONE}",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?-i:T)"
    rf"{GAP}(?P<hour>\d\d)(?P<minute>\d\d?)(?:(?P<second>\d\d?){FRACTION})?{ZONE}",
]


def starts_with_year(text: str) -> bool:
    return bool(YEAR.match(text.lstrip(WHITE_SPACE)))


def spelled_time(text: str) -> int | None:
    """In nanoseconds from 1970-01-01, in UTC."""
    matches = (re.fullmatch(each, text.strip(WHITE_SPACE), re.ASCII | re.IGNORECASE) for each in SPELLINGS)
    if not (match := next(filter(None, matches), None)):
        return None
    parts = {name: part for name, part in match.groupdict().items() if part}
    year, month, day, hour, minute, second, zone_hour, zone_minute = (
        int(parts.get(name, 0))
        for name in ("year", "month", "day", "hour", "minute", "second", "zone_hour", "zone_minute")
    )
    if "half" in parts:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + 12 * (parts["half"].upper() == "PM")
    if not -262143 <= year <= 262142:
        return None
    if hour > 23 or max(minute, zone_minute) > 59 or second > 60:
        return None
    try:
        # The calendar repeats every 400 years, and `date` knows only the years 1 to 9999.
        days = (date(2000 + year % 400, month, day) - date(1970, 1, 1)).days + (year // 400 - 5) * 146097
    except ValueError:
        return None
    zone = (60 * zone_hour + zone_minute) * (-1 if parts.get("sign") == "-" else 1)
    seconds = ((24 * days + hour) * 60 + minute - zone) * 60 + second
    return seconds * 10**9 + int(parts.get("fraction", "")[:9].ljust(9, "0"))
