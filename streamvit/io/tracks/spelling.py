"""Numbers as people and spreadsheets spell them."""

import math
import re
from collections.abc import Iterable

MISSING = frozenset(["", "NA", "N/A", "n/a", "na", "#N/A", "NaN", "nan", "NAN", "NULL", "null", "None", "."])

_TIDY = str.maketrans({"\N{MINUS SIGN}": "-"} | dict.fromkeys("'\u2019\xa0\u202f", " "))
_NUMERIC = re.compile(r"[-+(]?[$€£]?(?:[.,]?\d[\d., ]*(?:e[-+]?\d+)?|inf|infinity)[%)$€£]?", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[., ])\d{3}(?P<more>(?:(?P=mark)\d{3})*)(?P<tail>[.,]\d*)?")


def is_numeric(cell: str) -> bool:
    """Whether a cell is meant as a number, though perhaps not one that `number` accepts."""
    return bool(_NUMERIC.fullmatch(cell.translate(_TIDY)))


def decimal_point(cells: Iterable[str], separator: str) -> str:
    """The decimal mark of a table that holds these numbers."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    for cell in marked:
        grouped = _GROUPED.fullmatch(cell)
        if not grouped or grouped["tail"]:
            return max(".,", key=cell.rfind)
    # Spreadsheets separate with semicolons where the comma is the decimal mark.
    return "," if separator == ";" and any("," in cell for cell in marked) else "."


def number(cell: str, point: str, whole: bool) -> float:
    """A cell's value, given the table's decimal mark and whether the column holds whole numbers.

    Raises ValueError with the rest of a sentence that begins with the cell.
    """
    cell = cell.translate(_TIDY).strip()
    if cell in MISSING:
        return math.nan
    grouped = _GROUPED.fullmatch(cell)
    if grouped and (grouped["more"] or grouped["tail"] or grouped["mark"] == " " or whole):
        if not (grouped["tail"] or "").startswith(grouped["mark"]):
            cell = cell.replace(grouped["mark"], "")
    elif grouped and grouped["mark"] != point:
        raise ValueError(
            f"could have a decimal mark or a thousands separator. Save the numbers without thousands "
            f"separators and with {point!r} as the decimal mark."
        )
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        raise ValueError("is not a number. Correct it, or write NA if the value is missing.") from None
