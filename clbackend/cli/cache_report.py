"""What the doctor says of the cache folder: whether this user can use it, and whether another could."""

from __future__ import annotations

import os
import shlex
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clbackend.runtime.cache import (
    UntrustedError,
    cache_folder,
    check_trust,
    make_folder,
    owners_trusted_by_all,
)
from clbackend.runtime.diagnosis import Finding
from clbackend.runtime.store import settings_by_file, store_folder

Report = dict[str, Any]


def survey() -> Report:
    folders = [cache_folder().absolute() / "programs", store_folder().absolute()]
    # Trying to write comes first, since it makes the folders as a start would.
    write_errors = [error for error in map(_write_error, folders) if error]
    entries = [entry for folder in folders for entry in _entries(folder)]
    refusals = [refusal for refusal in map(_refusal, [*folders, *entries]) if refusal]
    return {
        "entries": len(entries),
        "models": [sorted(settings) for settings in settings_by_file()],
        "write_error": next(iter(write_errors), None),
        "refusal": next(iter(refusals), None),
        "closed_to_others": _closed_to_others(folders, entries),
    }


def summary(report: Report) -> str:
    if report["refusal"]:
        return "not usable, or only in part"
    access = "read-only" if report["write_error"] else "writable"
    others = report["closed_to_others"] or "it serves other users too"
    return f"{report['entries']} entries, {access}; {others}"


def served(report: Report, devices: list[Report]) -> int:
    """How many of its models were compiled for one of those."""
    ours = {device.get("setting") for device in devices}
    return sum(not ours.isdisjoint(settings) for settings in report["models"])


def findings(report: Report, devices: list[Report]) -> Iterator[Finding]:
    is_filled = any(device.get("is_in_cache") for device in devices)
    missed = len(report["models"]) - served(report, devices)
    if refusal := report["refusal"]:
        yield Finding(refusal["cause"], refusal["fix"])
    elif report["write_error"] and not is_filled:
        yield Finding(
            f"every start will compile again, as {cache_folder()} holds nothing for these devices and this "
            f"release, and cannot be written ({report['write_error']})",
            "export CLBACKEND_CACHE_DIR=<a folder that you can write to>",
        )
    elif report["write_error"] and missed:
        yield Finding(
            f"every start will compile {missed} of the {len(report['models'])} models in {cache_folder()} "
            "again, as they are for another device, driver, release or tuning, and it cannot be written",
            "fill it again, on this kind of machine and with the packages and tuning files of the service",
        )


def _write_error(folder: Path) -> str | None:
    try:
        make_folder(folder)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"room")
    except OSError as error:
        return error.strerror
    return None


def _entries(folder: Path) -> list[Path]:
    try:
        return [path for path in folder.iterdir() if not path.name.startswith(".")]
    except OSError:
        return []


def _refusal(path: Path) -> Report | None:
    """Why a start would pass over this folder or entry, although it exists."""
    whole = shlex.quote(str(cache_folder()))
    try:
        check_trust(path)
        if not os.access(path, os.X_OK if path.is_dir() else os.R_OK):
            raise PermissionError
    except UntrustedError as error:
        cause = f"{path} is not trusted, as {error.strerror}"
        return {"cause": cause, "fix": f"sudo chown -R $USER {whole} && chmod -R go-w {whole}"}
    except PermissionError:
        if path.parent == store_folder().absolute() and os.access(path.parent, os.X_OK):
            cause = f"a model in {path.parent} is private, as its file was, so this user compiles it again"
            return {"cause": cause, "fix": "let all users read the model's file, and fill a new cache"}
        fix = f"sudo chmod -R go+rX {whole}, and keep it outside other users' home folders"
        return {"cause": f"this user may not read {path}", "fix": fix}
    except OSError:
        pass
    return None


def _closed_to_others(folders: list[Path], entries: list[Path]) -> str | None:
    """Why it would not serve a user who is neither its owner nor in its group."""
    if os.name != "posix":
        return None
    on_the_way = [*reversed(folders[0].resolve().parents), *folders]
    needs = dict.fromkeys(on_the_way, stat.S_IXOTH) | dict.fromkeys(entries, stat.S_IROTH)
    for path, needed in needs.items():
        try:
            status = path.stat()
        except OSError:
            continue
        if not status.st_mode & needed:
            return f"other users cannot read it, as {path} has mode {stat.S_IMODE(status.st_mode):o}"
        if path in folders and status.st_uid not in owners_trusted_by_all():
            return "other users would not trust it, as it belongs neither to root nor to clbackend's owner"
    return None
