#!/usr/bin/env python3
"""Report what a GPU's compiler makes of a model's kernels. The GPU need not be here.

docs/gpu-kernels.md explains the columns.
"""

from __future__ import annotations

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path

from bench_ops import OPERATORS
from benchmarking import print_header, print_row

from clbackend.api.network import Network
from clbackend.api.offline import model_selection, plan_of
from clbackend.compiler.schedule import Graph
from clbackend.compiler.selection import Selection, Step
from clbackend.errors import Error, ShapeError
from clbackend.importers.reader import read_model
from clbackend.ir.values import Shape
from clbackend.kernels.variants import Selector
from clbackend.kernels.work import Kernel, Launch
from clbackend.runtime.render import kernel_name, render

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support.compilers import COMPILERS
from tests.support.compilers.base import Compiler
from tests.support.compilers.floors import fewest_bytes, fewest_instructions
from tests.support.compilers.loops import hot_loop
from tests.support.compilers.mesa import Mali, MesaCompiler
from tests.support.mesa import listing
from tests.support.mesa.costs import Cost, cost_of

RESOURCES = ("variant", "launches", "fewest work-items", "registers", "threads", "spills")
LOOP = ("loop, a multiply-add", "loop")
COSTS = ("M instructions", "M accesses", LOOP[0], "after it, an output", "lines, a load", "loads", "stores")


def graphs_of(model: Path | bytes, wanted: Sequence[tuple[str, Shape]]) -> list[Graph]:
    """For the shapes that the file stores, except those of inputs whose names match a wanted pattern."""
    network = Network(read_model(model))
    graphs, main = network.graphs, network.file.subgraphs[0]
    if not wanted:
        return [graph for index in graphs.module.callable_functions for graph in graphs.likely_graphs(index)]
    names, shapes = (
        [main.tensors[it].name for it in main.inputs],
        list(graphs.module.functions[0].stored_shapes),
    )
    for pattern, shape in wanted:
        if not (positions := [at for at, name in enumerate(names) if fnmatchcase(name, pattern)]):
            raise ShapeError(f"--shape: {pattern!r} matches none of the inputs {', '.join(names)}")
        for position in positions:
            shapes[position] = shape
    return graphs.likely_graphs(0, shapes)


def steps_by_kernel(selections: Sequence[Selection]) -> dict[Kernel, list[Step]]:
    found = defaultdict(list)
    for step in chain(*(selection.steps for selection in selections)):
        if isinstance(step.action, Launch):
            found[step.action.kernel].append(step)
    return found


def cost_of_steps(steps: Sequence[Step], printed: str) -> Cost:
    """Launches of equal size and arguments, as in a model's layers, are followed only once."""
    known: dict[object, Cost] = {}
    total = Cost()
    for launch in (step.action for step in steps):
        # Float arguments are scales, which differ between layers and decide no branch.
        key = launch.items, *(it for it in launch.scalars if it.dtype.kind != "f")
        if key not in known:
            known[key] = cost_of(launch, printed)
        total += known[key]
    return total


def cost_cells(steps: list[Step], cost: Cost, printed: str) -> Iterator[str]:
    tasks = {step.task for step in steps if step.task}
    multiply_adds = sum(task.multiply_adds for task in tasks)
    outputs = sum(value.size for task in tasks for value in task.writes)
    yield from (f"{count / 1e6:.2f}" for count in (cost.instructions, cost.accesses))
    yield f"{cost.loop / multiply_adds:.2f}" if multiply_adds and cost.loop else ""
    yield f"{cost.after / outputs:.1f}" if multiply_adds and cost.loop else ""
    yield f"{cost.lines / cost.loads:.1f}" if cost.loads else ""
    accesses = sorted(listing.accesses(chain(*listing.instructions(printed).values())).items(), reverse=True)
    for wanted in ("LOAD", "STORE"):
        yield ", ".join(f"{count} of {bits}" for (kind, bits), count in accesses if kind == wanted)


def report_kernels(
    title: str, selections: Sequence[Selection], compiler: Compiler, options: argparse.Namespace
) -> None:
    target, is_mali = selections[0].target, isinstance(compiler, Mali)
    total, spilling, built, left_out = Cost(), 0, 0, 0
    print_header(title, *RESOURCES, *(COSTS if is_mali else LOOP if compiler.syntax else ()))
    for index, (kernel, steps) in enumerate(steps_by_kernel(selections).items()):
        if options.only not in (name := kernel_name(kernel, index)):
            continue
        printed = compiler.listing(source := render([kernel], target))
        if not compiler.is_complete(printed):
            print_row(name, "left out: Mesa builds its tables only on a real GPU")
            left_out += 1
            continue
        if options.listings:
            (folder := options.listings / title).mkdir(parents=True, exist_ok=True)
            (folder / f"{name}.txt").write_text(printed)
            (folder / f"{name}.cl").write_text(source)
        used = compiler.resources(printed)
        built, spilling = built + 1, spilling + bool(used.spills)
        cells = [name, steps[0].name, len(steps), min(step.action.items for step in steps)]
        cells += [used.registers, used.threads or "", used.spills]
        if is_mali:
            total += (cost := cost_of_steps(steps, printed))
            cells += cost_cells(steps, cost, printed)
        elif compiler.syntax:
            multiplies = any(step.task and step.task.multiply_adds for step in steps)
            loop = hot_loop(printed, compiler.syntax) if multiplies else None
            cells += (
                [f"{loop.cost:.2f}", f"{loop.instructions} for {loop.multiply_adds}"] if loop else ["", ""]
            )
        print_row(*cells)
    print(f"\n{title}: {spilling} of {built} kernels spill" + f" ({left_out} more left out)" * bool(left_out))
    if is_mali and not options.only:
        tasks = {task for selection in selections for task in selection.tasks}
        floor = sum(fewest_instructions(task, target) for task in tasks)
        over = f", {total.instructions / floor:.2f} times the floor," if floor else ""
        print(
            f"{total.instructions / 1e6:,.1f} M instructions{over} and {total.accesses / 1e6:,.1f} M accesses"
        )


def report(
    title: str, models: Sequence[Path | bytes], compiler: Compiler, options: argparse.Namespace
) -> None:
    target = replace(compiler.target, use_fp16=options.precision == "fp16")
    target = replace(target, dot_product=None) if options.without_dot else target
    graphs = [graph for model in models for graph in graphs_of(model, options.shape)]
    selections = [model_selection(graph, Selector(target)) for graph in graphs]
    if not (launches := sum(len(plan_of(selection)) for selection in selections)):
        print(f"\n{title}: no kernels, or the file does not fix the shapes that decide them")
        return
    report_kernels(title, selections, compiler, options)
    moved = sum(step.bytes_moved for selection in selections for step in selection.steps)
    least = sum(fewest_bytes(selection.schedule) for selection in selections)
    print(f"{launches} launches move {moved / 1e6:,.1f} MB, {moved / least:.2f} times the minimum")


def named_shape(text: str) -> tuple[str, Shape]:
    pattern, _, lengths = text.rpartition("=")
    return pattern or "*", tuple(int(it) for it in lengths.split(",") if it)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="+", help=f"model files, or any of {', '.join(OPERATORS)}")
    parser.add_argument("--gpu", choices=COMPILERS, default="g610")
    parser.add_argument(
        "--mesa", choices=("25", "26"), help="for the GPUs that Mesa compiles for (default: 26)"
    )
    parser.add_argument(
        "--shape",
        type=named_shape,
        action="append",
        default=[],
        metavar="NAME=1,64",
        help="the shape of the inputs that NAME matches, in which * stands for anything; may be repeated",
    )
    parser.add_argument("--precision", choices=("fp32", "fp16"), default="fp32")
    parser.add_argument("--without-dot", action="store_true", help="as if there were no 8-bit dot product")
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="compile only kernels with that in their name"
    )
    parser.add_argument("--listings", type=Path, metavar="DIR", help="save each kernel's source and assembly")
    options = parser.parse_args()
    if options.mesa and not issubclass(COMPILERS[options.gpu].func, MesaCompiler):
        parser.error(f"--mesa does not apply to {options.gpu}, which has its vendor's compiler")
    status = 0
    with COMPILERS[options.gpu](**({"mesa": options.mesa} if options.mesa else {})) as compiler:
        if options.precision == "fp16" and not compiler.target.supports_fp16:
            parser.error(f"--precision fp16 needs cl_khr_fp16, which {compiler.name} lacks")
        print(compiler.name)
        for subject in options.subjects:
            try:
                if subject in OPERATORS:
                    cases = chain(*(OPERATORS[subject](nearby) for nearby in (False, True)))
                    report(subject, [case.model.build() for case in cases], compiler, options)
                else:
                    report(Path(subject).stem, [Path(subject)], compiler, options)
            except Error as error:
                print(f"\n{subject}: {error}")
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
