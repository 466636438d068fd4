"""Pretrained models, pictures and labels, which are kept beside the repository and may be absent."""

import csv
from pathlib import Path

import pytest

MODELS = Path(__file__).resolve().parents[3] / "shared" / "models"
_MANIFEST = MODELS / "MANIFEST.tsv"

needs_shared_models = pytest.mark.skipif(not MODELS.is_dir(), reason=f"no test models in {MODELS}")


def manifest(*sets):
    """The rows, as dicts, of the files in any of `sets`: "core", "full", "refuse" or "data"."""
    if not MODELS.is_dir():
        return []
    with _MANIFEST.open(encoding="utf-8", newline="") as lines:
        return [row for row in csv.DictReader(lines, delimiter="\t") if row["set"] in sets]


def model_paths(*sets):
    return [MODELS / row["file"] for row in manifest(*sets)]


def each_model(*sets):
    """Parametrize a test's `path` argument over the files in `sets`."""
    cases = [pytest.param(path, id=path.name) for path in model_paths(*sets)]
    return pytest.mark.parametrize("path", cases or [pytest.param(None, marks=needs_shared_models)])
