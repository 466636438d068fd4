"""The choices that `clbackend tune` stored for a device. docs/tuning.md defines the file.

Unlike the cache, these files took the user's time to make, so one that cannot be understood is left alone.
"""

from __future__ import annotations

import json
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from clbackend.atomic_files import write_atomically
from clbackend.errors import Error
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Choice, Tuned
from clbackend.runtime.cache import key_of
from clbackend.runtime.opencl.devices import Device

FORMAT_VERSION = 1

Entry = Mapping[str, Any]


class TuningFileError(Error):
    """A tuning file cannot be read or written."""


def tuning_folder() -> Path:
    if chosen := os.environ.get("CLBACKEND_TUNING_DIR"):
        return Path(chosen)
    data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return Path(data) / "clbackend" / "tuning"


def load_choices(device: Device, target: Target) -> Tuned:
    try:
        entries = TuningFile(device, target).entries()
    except TuningFileError as error:
        warnings.warn(f"running untuned, because {error}", RuntimeWarning, stacklevel=3)
        return {}
    return {key: _choice_in(entry) for key, entry in entries.items()}


def entry_for(winner: Choice | None, default_seconds: float, seconds: float) -> Entry:
    """With no winner, the entry only records that the default held its place."""
    times = {"default_seconds": round(default_seconds, 9), "seconds": round(seconds, 9)}
    if winner is None:
        return {"variant": None, **times}
    return {"family": winner.family, "variant": winner.variant, "settings": dict(winner.settings), **times}


class TuningFile:
    """The file of one device and target. Its name leaves the driver's version out, so it outlives updates."""

    def __init__(self, device: Device, target: Target) -> None:
        self._header = {
            "version": FORMAT_VERSION,
            "device": device.name,
            "platform": device.platform,
            "target": target.name,
        }
        readable = "-".join(re.findall("[a-z0-9]+", device.name.lower()))[:60]
        digest = key_of(device.platform, device.name)[:8]
        self.path = tuning_folder() / f"{readable}-{digest}-{target.name}.json"

    def entries(self) -> dict[str, Any]:
        entries: dict[str, Any] = self._read()["entries"]
        return entries

    def merge(self, entries: Mapping[str, Entry]) -> None:
        """Add or replace `entries`, and keep all else in the file, understood or not."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with _locked(self.path.parent):
                document = self._read()
                document["entries"].update(entries)
                write_atomically(self.path, f"{json.dumps(document, indent=2)}\n".encode(), durable=True)
                self.path.chmod(0o644)  # One user may tune for a service that runs as another.
        except OSError as error:
            raise TuningFileError(
                f"{self.path} cannot be written ({error.strerror}); CLBACKEND_TUNING_DIR names another folder"
            ) from error

    def _read(self) -> dict[str, Any]:
        try:
            document = json.loads(self.path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return {**self._header, "entries": {}}
        except OSError as error:
            raise TuningFileError(f"{self.path} cannot be read ({error.strerror})") from error
        except (ValueError, RecursionError) as error:
            raise self._damaged(str(error)) from error
        version = document.get("version") if isinstance(document, dict) else None
        if type(version) is not int or version < 1:
            raise self._damaged("it states no format version")
        if version > FORMAT_VERSION:
            raise TuningFileError(
                f"{self.path} has format version {version}, and this release reads up to {FORMAT_VERSION}; "
                "upgrade clbackend, or set CLBACKEND_TUNING_DIR to another folder"
            )
        if not isinstance(document.get("entries"), dict):
            raise self._damaged("it has no table of entries")
        return dict(document)

    def _damaged(self, problem: str) -> TuningFileError:
        return TuningFileError(
            f"{self.path} is damaged ({problem}); repair it, or move it away and tune again"
        )


def _choice_in(entry: object) -> Choice | None:
    match entry:
        case {"family": str(family), "variant": str(variant), "settings": dict(settings)}:
            if all(isinstance(value, int) for value in settings.values()):
                return Choice(family, variant, tuple(sorted(settings.items())))
    return None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keep two processes that tune at once from losing each other's entries."""
    if os.name != "posix":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
