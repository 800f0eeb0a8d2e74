"""How cells are spelled. The patterns run in both Python's `re` and Arrow's RE2."""

import re
import unicodedata
from typing import Literal

from adesn.service.datasets.reading.cells.units import looks_like_unit

# In lower case. The last lines are spreadsheets' errors and plant historians' states.
_MARKS = (
    "|-|--|---|–|—|.|..|...|?|*|na|n/a|n.a.|n.a|<na>|nan|-nan|nat|null|(null)|\\n|nil|none|nd|n/d"
    "|undefined|unavailable|unknown|missing|no data|nodata|no value|k.a.|(blank)|[n/a]|n/e"
    "|#n/a|#na|#nv|#n/d|#n/b|#div/0!|#value!|#wert!|#valeur!|#ref!|#num!|#name?|#null!|#error!"
    "|bad|bad input|i/o timeout|comm fail|shutdown|intf shut|pt created|scan off|calc failed"
    "|configure|not connect|no sample|no result|arc off-line|out of serv|over range|under range"
    "|bad total|unit down|no lab data|[-11059] no good data for calculation"
)
MISSING = frozenset(_MARKS.split("|"))
# NaN as number formatters print it: 1.#QNAN, -nan(ind), NaN ms.
PRINTED_NAN = r"(?i)^[-+\d.,]*(#ind|#?[qs]?nan)($|[^a-z])"
BOOLEANS = {"true": 1, "false": 0, "yes": 1, "no": 0, "on": 1, "off": 0, "wahr": 1, "falsch": 0}

NUMBER = (
    r"^(?P<before>[-+−(]? ?(?:[$€£¥₹] ?-?)?)"
    r"(?P<digits>\d+(?:[.,']\d+| \d\d\d)*\.?|[.,]\d+)(?P<exponent>[eE][-+−]?\d+)?"
    r"(?P<after>[-)]?) ?(?P<unit>(?:[KM] )?[^-+\d\s.,:;|()\"'][^-+\s.,:;|()\"]{0,11})?$"
)
CLOCK = (
    r"(?P<hour>\d\d?)[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,:]\d+)?))?"
    r" ?(?P<half>[AaPp]\.? ?[Mm]\.?)?"
)
BEFORE_CLOCK = r"(?:[Tt ,_:@-]+(?:(?:at|um|à|às|a las|klo|kl\.?) )?)"

MORNING, AFTERNOON = "上午|午前|오전", "下午|午後|오후"  # written before the clock time

_MONTH_NAMES = (
    "january januar janvier enero gennaio januari janeiro jänner",
    "february februar février febrero febbraio februari fevereiro",
    "march märz mrz mars marzo maart mrt março",
    "april avril abril aprile",
    "may mai mayo maggio mei maio maj",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus augusti",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"  # juin or juillet
}

_MONTH = rf"(?:{'|'.join(MONTHS)})\.?"
_DAY = (
    r"(?:[^\W\d]{2,10}\.?,? )?(?:"  # a weekday
    r"\d{4}([-/]|\. ?)\d\d?\1\d\d?|\d\d?([-/]|\. ?)\d\d?\2(?:\d{4}|\d\d)|\d{4} ?[年년].*[月日일]"
    r"|[12]\d{3}(?:[-/m]\d\d?|[- ]?q[1-4]|-?w\d\d)|(?:q[1-4][- ]|\d\d?/)[12]\d{3}|\d{8}(?=[t _-]\d)"
    rf"|\d{{1,4}}(?:st|nd|rd|th)?[-/. ]*{_MONTH}[-/, ]*\d{{1,4}}"
    rf"|{_MONTH}[-/ ]+\d{{1,4}}(?:st|nd|rd|th)?(?:[-/, ]+\d{{2,4}})?|\d{{4}}[- ]{_MONTH}"
    r")[.,]?"
)
_DATE = re.compile(
    _DAY + rf"(?:$|{BEFORE_CLOCK}(?:(?:{MORNING}|{AFTERNOON}) ?)?"
    r"\d\d?(?:[:.]?\d\d[\d:.,]*)?(?:$| ?[-+a-z][^,;\t|]*$))"
)
BARE_DATE = re.compile(_DAY + r"|\d{6}|\d{8}")
_NUMBER = re.compile(NUMBER, re.ASCII)
_CLOCK = re.compile(rf"{CLOCK} ?(?:Z|UTC|[-+]\d\d:?\d\d)?")
_DOTTED_CLOCK = re.compile(r"00\.\d\d\.\d\d|\d\d?\.(00|1[3-9]|[2-5]\d)\.\d\d")  # and no date

Kind = Literal["missing", "number", "date", "clock", "text"]


def kind(cell: str) -> Kind:
    if cell.isascii() and cell.removeprefix("-").replace(".", "", 1).isdigit():
        return "number"
    text = unicodedata.normalize("NFKC", cell[:200]).strip().replace("\u2019", "'")
    lower = text.lower()
    if lower in MISSING:
        return "missing"
    if _CLOCK.fullmatch(text) and (":" in text or "h" in text or _DOTTED_CLOCK.fullmatch(text)):
        return "clock"
    if _DATE.match(lower):
        return "date"
    if number := _NUMBER.match(text):
        unit = number["unit"] or "%"
        code = " " not in text and unit.isalpha() and not looks_like_unit(unit)  # 5xx, 2nd
        return "text" if code else "number"
    return "number" if lower.lstrip("+-") in ("inf", "infinity") else "text"


def is_time(cell: str) -> bool:
    return kind(cell) in ("date", "clock") or bool(re.fullmatch(r"1\d{9}(\d{3})*(\.\d+)?", cell))


def usual_kind(cells: list[str]) -> Kind:
    """What most of a column's cells are, leaving aside the missing ones. On and off are numbers."""
    kinds: list[Kind] = ["number" if cell.lower() in BOOLEANS else kind(cell) for cell in cells]
    kinds = [each for each in kinds if each != "missing"]
    if "clock" in kinds and all(len(cell) <= 8 for cell in cells):
        kinds = ["clock" if each == "date" else each for each in kinds]  # 18.00.00, then 18.05.00
    order: tuple[Kind, ...] = ("date", "clock", "number", "text")
    return max(order, key=kinds.count) if kinds else "missing"
