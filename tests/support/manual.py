"""The tables of the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


def table_rows(page, columns):
    """The rows of that many cells, in tables whose first column is headed "Operator"."""
    tables = re.findall(r"^\| Operator \|.*\n\|-.*\n((?:\|.*\n)+)", (DOCS / page).read_text(), re.MULTILINE)
    rows = [[cell.strip() for cell in line[1:-1].split("|")] for it in tables for line in it.splitlines()]
    return [row for row in rows if len(row) == columns]


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)
