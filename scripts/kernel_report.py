#!/usr/bin/env python3
"""Report what Mesa's compiler makes of a model's kernels, for a GPU that need not be here.

docs/gpu-kernels.md explains the columns. A Radeon's report has only registers, threads and spills.
"""

from __future__ import annotations

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from bench_ops import OPERATORS
from benchmarking import print_header, print_row

from clbackend.api.network import Network
from clbackend.compiler.inference import UnsupportedModelError
from clbackend.compiler.passes import optimize
from clbackend.compiler.recipe import Step, make_recipe
from clbackend.importers.reader import read_model
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Selector
from clbackend.kernels.work import Kernel, Launch
from clbackend.runtime.render import kernel_name, render

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support.mesa import listing
from tests.support.mesa.compiler import Compiler
from tests.support.mesa.costs import Cost, cost_of

RESOURCES = ("variant", "launches", "fewest work-items", "registers", "threads", "spills")
COSTS = ("M instructions", "M accesses", "loop, a multiply-add", "after it, an output", "loads", "stores")


def steps_by_kernel(models: Sequence[Path | bytes], target: Target) -> dict[Kernel, list[Step]]:
    found = defaultdict(list)
    for model in models:
        for graph in Network(read_model(model)).graphs.stored.values():
            for step in make_recipe(optimize(graph), Selector(target)).steps:
                if isinstance(step.action, Launch):
                    found[step.action.kernel].append(step)
    return found


def cost_cells(steps: list[Step], cost: Cost, printed: str) -> Iterator[str]:
    tasks = {step.task for step in steps if step.task}
    multiply_adds = sum(task.multiply_adds for task in tasks)
    outputs = sum(value.size for task in tasks for value in task.writes)
    yield from (f"{count / 1e6:.2f}" for count in (cost.instructions, cost.accesses))
    yield f"{cost.loop / multiply_adds:.2f}" if multiply_adds and cost.loop else ""
    yield f"{cost.after / outputs:.1f}" if multiply_adds and cost.loop else ""
    accesses = sorted(listing.accesses(chain(*listing.instructions(printed).values())).items(), reverse=True)
    for wanted in ("LOAD", "STORE"):
        yield ", ".join(f"{count} of {bits}" for (kind, bits), count in accesses if kind == wanted)


def report(
    title: str, models: Sequence[Path | bytes], compiler: Compiler, options: argparse.Namespace
) -> None:
    target = replace(compiler.target, use_fp16=options.precision == "fp16")
    target = replace(target, dot_product=None) if options.without_dot else target
    try:
        kernels, is_mali = steps_by_kernel(models, target), target.name == "mali"
    except UnsupportedModelError as error:
        print(f"\n{title}: {error}")
        return
    if not kernels:
        print(f"\n{title}: no kernels, or the file does not fix the shapes that decide them")
        return
    total, spilling, left_out = Cost(), 0, 0
    print_header(title, *RESOURCES, *(COSTS if is_mali else ()))
    for index, (kernel, steps) in enumerate(kernels.items()):
        printed = compiler.listing(render([kernel], target))
        name = kernel_name(kernel, index)
        if not listing.is_complete(printed):
            print_row(name, "left out: Mesa builds its tables only on a real GPU")
            left_out += 1
            continue
        used = listing.resources(printed)
        spilling += bool(used.spills)
        cells = [name, steps[0].choice or "", len(steps), min(step.action.items for step in steps)]
        cells += [used.registers, used.threads, used.spills]
        if is_mali:
            cost = sum((cost_of(step.action, printed) for step in steps), Cost())
            cells += cost_cells(steps, cost, printed)
            total += cost
        print_row(*cells)
        if options.listings:
            (options.listings / title).mkdir(parents=True, exist_ok=True)
            (options.listings / title / f"{name}.txt").write_text(printed)
    summary = f"\n{title}: {spilling} of {len(kernels) - left_out} kernels spill"
    summary += f" ({left_out} more left out)" * bool(left_out)
    counts = f"; {total.instructions / 1e6:,.1f} M instructions and {total.accesses / 1e6:,.1f} M accesses"
    print(summary + counts * is_mali)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="+", help=f"model files, or any of {', '.join(OPERATORS)}")
    parser.add_argument("--gpu", choices=("g610", "g57", "g52", "rx6800"), default="g610")
    parser.add_argument("--mesa", choices=("25", "26"), default="26")
    parser.add_argument("--precision", choices=("fp32", "fp16"), default="fp32")
    parser.add_argument("--without-dot", action="store_true", help="as if there were no 8-bit dot product")
    parser.add_argument("--listings", type=Path, metavar="DIR", help="also save each kernel's assembly there")
    options = parser.parse_args()
    with Compiler(options.gpu, options.mesa) as compiler:
        if options.precision == "fp16" and not compiler.target.supports_fp16:
            parser.error(f"--precision fp16 needs cl_khr_fp16, which {compiler.name} lacks")
        print(compiler.name)
        for subject in options.subjects:
            if subject in OPERATORS:
                cases = chain(*(OPERATORS[subject](nearby) for nearby in (False, True)))
                report(subject, [case.model.build() for case in cases], compiler, options)
            else:
                report(Path(subject).stem, [Path(subject)], compiler, options)


if __name__ == "__main__":
    main()
