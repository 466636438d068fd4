"""A model's kernels as files, for a vendor's offline compiler."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from clbackend.atomic_files import write_atomically
from clbackend.compiler.selection import Selection
from clbackend.kernels.target import Target
from clbackend.kernels.work import Kernel, Launch
from clbackend.runtime.render import kernel_name, render


def write_kernels(folder: Path, selections: Iterable[Selection], target: Target) -> list[str]:
    """Write one program for each distinct kernel, headed by the launches that use it. Returns the paths."""
    uses: dict[Kernel, list[str]] = {}
    for step in (step for selection in selections for step in selection.steps):
        if isinstance(step.action, Launch):
            facts = [f"{step.action.items} work-items", step.name, ", ".join(step.labels)]
            uses.setdefault(step.action.kernel, []).append("; ".join(filter(None, facts)))
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for index, (kernel, launches) in enumerate(uses.items()):
        heading = [
            f"For the {target.name} target. Build with: {target.build_options}",
            "Launches:",
            *launches,
        ]
        source = "".join(f"// {line}\n" for line in heading) + "\n" + render([kernel], target)
        paths.append(str(folder / f"{kernel_name(kernel, index)}.cl"))
        write_atomically(paths[-1], source.encode())
    return paths
