"""What one cell of a table can say: a number in the file's own notation, with or without a unit."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.units import Measure

Factor = Callable[[str], float]
"""What a number in some unit is multiplied by. A unit that it does not know raises `InputError`."""

LONGEST_NUMBER = 64
CURRENCY_WORDS = {
    "us$": "USD",
    "$": "USD",
    "dollars": "USD",
    "dollar": "USD",
    "€": "EUR",
    "euros": "EUR",
    "euro": "EUR",
}
CURRENCY_WORDS |= {"£": "GBP", "₹": "INR", "¥": "¥"}  # yen or yuan
CURRENCY_WORDS |= {
    code.lower(): code
    for code in [
        "USD",
        "EUR",
        "GBP",
        "CHF",
        "JPY",
        "CNY",
        "INR",
        "AUD",
        "CAD",
        "SEK",
        "NOK",
        "DKK",
        "PLN",
        "KRW",
        "SGD",
    ]
}
MONEY = re.compile("|".join(map(re.escape, CURRENCY_WORDS)), re.IGNORECASE)
_MONEY_WORD = re.compile(rf"(?<![^\W\d_])(?:{MONEY.pattern})(?![^\W\d_])|[$€£¥₹]", re.IGNORECASE)
_ANGLE = re.compile(
    r"([NSEW]?) ?([-+]?\d+\.?\d*) ?(?:°|O|DEG(?:REES)?)? ?(?:([0-5]?\d(?:\.\d+)?) ?['\u2032] ?)?"
    r"(?:([0-5]?\d(?:\.\d+)?) ?(?:\"|''|\u2032\u2032) ?)?([NSEW]?)"
)
_CELL = re.compile(r"(?:[$€£¥₹]|USD|EUR|GBP|CHF)? ?([-+]?[\d.,' ]*\d\.?(?:[eE][-+]?\d+)?)\s*((?:[^\d\s.,–-][^.,–-]*)?)")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_TYPED = str.maketrans({"−": "-", "\u2019": "'"})
_SPELLINGS = {"^kilo": "k", "met(re|er)s?$": "m", "^kms$": "km", "/sec(ond)?$": "/s", "bits$": "bit/s"}
_FILLER = re.compile(r"\b(?:(?:to|from) (?:the )?aggregator|in)\b|CO[2?](?:-?eq?)?", re.IGNORECASE)


def compact(text: str) -> str:
    """A header or a unit without what only its spelling adds. Letter case stays, as it tells bits from bytes.

    >>> compact("Distance to the aggregator (in km)"), compact("egress_usd_per_GB")
    ('Distancekm', 'egressusd/GB')
    """
    spaced = re.sub(r"[\s_()\[\],:*-]+", " ", unicodedata.normalize("NFKC", text))
    return re.sub(r"(?i)\bper\b", "/", _FILLER.sub("", spaced)).replace(" ", "")


def words(text: str) -> list[str]:
    """A header's words and signs.

    >>> words("gpuPrice_EUR/h")
    ['gpu', 'Price', 'EUR', '/', 'h']
    """
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", unicodedata.normalize("NFKC", text))
    return re.findall(r"[^\W_]+|[^\w\s]", spaced)


def currencies(text: str) -> list[str]:
    """The words and signs for money in some text.

    >>> currencies("Saudi price, Europe (usd/kWh) 3€")
    ['usd', '€']
    """
    return _MONEY_WORD.findall(" ".join(words(text)))


def units(example: str, factors: Mapping[str, float]) -> Factor:
    """The factors of some units, whose spellings are separated by `|`. An empty spelling allows a bare number.

    >>> units("2 kW", {"w|watts": 1, "kw": 1e3})("KW")
    1000.0
    """
    known = {spelling: float(factor) for spellings, factor in factors.items() for spelling in spellings.split("|")}

    def factor(unit: str) -> float:
        spelling = MONEY.sub("", compact(unit).lower())
        if spelling in known:
            return known[spelling]
        raise InputError(
            f"{unit!r} is not a unit of this column; write it like {example!r}" if unit else _bare(example)
        )

    return factor


def units_of(measure: Measure) -> Factor:
    """The factors of a measure's units, to SI."""

    def factor(unit: str) -> float:
        if not unit:
            raise InputError(_bare(measure.example))
        unit = compact(unit)
        if re.fullmatch("[KMGT]B/S", unit):
            raise InputError(f"{unit!r} could be bits or bytes; write it like {measure.example!r}")
        for spelling, usual in _SPELLINGS.items():
            unit = re.sub(spelling, usual, unit, flags=re.IGNORECASE)
        return measure.factor(unit)

    return factor


def knows(factor: Factor, unit: str) -> bool:
    """Whether `factor` takes this unit."""
    try:
        return factor(unit) != 0
    except InputError:
        return False


def _bare(example: str) -> str:
    return f"there is no unit; put one in the header or the cell, like {example!r}"


def split(cell: str) -> tuple[str, str] | None:
    """A cell's number and unit, both as text; None if it holds no number.

    >>> split("1 200,5 km"), split("about 3")
    (('1 200,5', 'km'), None)
    """
    if len(cell) > LONGEST_NUMBER:
        return None
    match = _CELL.fullmatch(cell if cell.isascii() else unicodedata.normalize("NFKC", cell).translate(_TYPED))
    return (match[1], match[2]) if match else None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """What the numbers that can be read in one way only say; None if none tells.

    >>> decimal_mark(["1.200", "0,5"]), decimal_mark(["1.200", "7"])
    (',', None)
    """
    votes = {".": 0, ",": 0}
    for digits, _ in filter(None, map(split, cells)):
        marks = re.findall("[.,]", digits)
        if marks and marks.count(marks[-1]) == 1 and not _AMBIGUOUS.fullmatch(digits):
            votes[marks[-1]] += 1
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def number(digits: str, decimal: str | None) -> float:
    """A number with this decimal mark and any thousands separators.

    >>> number("1.234,5", ","), number("1'234.5", ".")
    (1234.5, 1234.5)
    """
    if decimal is None and _AMBIGUOUS.fullmatch(digits):
        raise InputError(f"{digits!r} could have a decimal mark or a thousands mark; write it without, or add a 0")
    decimal = decimal or "."
    thousands = "," if decimal == "." else "."
    plain = digits.strip().replace(" ", thousands).replace("'", thousands)
    if thousands in plain and not re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(\{thousands}\d{{3}})+(\{decimal}\d*)?", plain):
        raise InputError(
            f"{digits!r} does not fit this file, whose decimal mark is {decimal!r}; write all numbers alike"
        )
    try:
        return float(plain.replace(thousands, "").replace(decimal, "."))
    except ValueError:
        raise InputError(f"{digits!r} is not a number; write digits with one decimal mark") from None


def angle(text: str, sides: str) -> float | None:
    """Degrees, perhaps with minutes, seconds and one of two `sides`, the positive first; None for other text.

    >>> angle("53.3 N", "NS"), angle("6°15'W", "EW"), angle("53.3 N", "EW"), angle("-6 W", "EW")
    (53.3, -6.25, None, None)
    """
    plain = unicodedata.normalize("NFKC", text[:LONGEST_NUMBER]).translate(_TYPED).upper().replace(",", ".")
    if not (match := _ANGLE.fullmatch(plain.strip())):
        return None
    side, signed = match[1] + match[5], match[2].startswith("-")
    if side not in ("", *sides) or (side and signed):
        return None
    size = abs(float(match[2])) + float(match[3] or 0) / 60 + float(match[4] or 0) / 3600
    return -size if signed or side == sides[1] else size


PLAIN = units("12", {"|count|number|total|#|x": 1})
SHARE = units("35%", {"|share|fraction|01|0to1|0–1|0..1": 1, "%|percent|pct|percentage": 0.01})
WATTS = units("450 kW", {"w|watt|watts": 1, "kw|kilowatts": 1e3, "mw|megawatts": 1e6, "gw": 1e9})
PRICE_PER_GB = units("0.05 USD/GB", {"/gb": 1, "/gib": 1e9 / 2**30, "/tb": 1e-3, "c/gb|ct/gb|cents/gb": 0.01})
SECONDS = units(
    "80 ms",
    {"ns": 1e-9, "us|μs": 1e-6, "ms|msec|milliseconds": 1e-3, "s|sec|secs|seconds": 1, "min|mins|minutes": 60}
    | {"h|hr|hrs|hour|hours": 3600, "d|day|days": 86_400},
)
JOULES = units("250 J", {"|j|joules": 1, "kj": 1e3, "wh": 3600, "kwh": 3.6e6})
DEGREES = units("53.35", {"|°|deg|degrees|n|°n|e|°e": 1, "s|°s|w|°w": -1})
