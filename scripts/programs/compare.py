"""Run other people's programs as they are and under `clbackend exec`, and compare their answers.

    python scripts/programs/compare.py [NAME ...]

It installs their packages in a virtual environment of its own, and takes their models from Hugging Face.
Texts must be equal, and floats within the program's tolerance.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from programs import PROGRAMS

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
WITHOUT_TELEMETRY = {
    "ANONYMIZED_TELEMETRY": "False",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}


def python_with(packages: set[str], folder: Path) -> Path:
    python, stamp = folder / "venv/bin/python", folder / "installed.txt"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    installed = set(stamp.read_text().split()) if stamp.exists() else set()
    if not packages <= installed:
        wanted = sorted(packages | installed)
        subprocess.run([python, "-m", "pip", "install", "-qq", "-e", f"{ROOT}[onnx]", *wanted], check=True)
        stamp.write_text("\n".join(wanted))
    return python


def output_of(command: list[str | Path], folder: Path) -> str:
    environment = os.environ | WITHOUT_TELEMETRY | {"USE_TF": "0"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-3000:])
    return done.stderr


def difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The largest, as a share of their largest value. Infinite for texts or integers that differ."""
    if ours.shape != theirs.shape or theirs.dtype.kind != "f":
        return 0.0 if np.array_equal(ours, theirs) else np.inf
    return float(np.abs(ours - theirs).max() / np.abs(theirs).max())


def compare(name: str, python: Path, folder: Path) -> bool:
    """Their run comes first, and so makes whatever files both need."""
    program = [HERE / "programs.py", name]
    output_of([python, *program, f"{name}.theirs.npz"], folder)
    if "ran no model" in output_of([python, "-m", "clbackend", "exec", *program, f"{name}.ours.npz"], folder):
        raise RuntimeError("it did not run on clbackend")
    ours, theirs = (np.load(folder / f"{name}.{whose}.npz") for whose in ("ours", "theirs"))
    differences = {key: difference(ours[key], theirs[key]) for key in theirs}
    for key, found in differences.items():
        verdict = f"differs by {found:.1e}" if found else "equal"
        texts = {str(it[key]): None for it in (ours, theirs) if it[key].dtype.kind == "U"}
        print(f"{name}: {key}: {verdict}", *map(repr, texts), flush=True)
    return all(it <= PROGRAMS[name].tolerance for it in differences.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(PROGRAMS)}; by default all")
    parser.add_argument(
        "--folder", type=Path, default=ROOT / "build/programs", help="for packages and models"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(PROGRAMS):
        parser.error(f"there is no program {', '.join(unknown)}")
    names, folder = arguments.names or list(PROGRAMS), arguments.folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    python = python_with({it for name in names for it in PROGRAMS[name].packages}, folder)
    failed = []
    for name in names:
        try:
            agrees = compare(name, python, folder)
        except RuntimeError as error:
            agrees = False
            print(f"{name}: {error}", flush=True)
        if not agrees:
            failed.append(name)
    print(f"Failed: {', '.join(failed)}" if failed else "All agree.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
