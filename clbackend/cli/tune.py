"""Try a model's kernel variants, tiles and work-group sizes on this device, and store the winners."""

from __future__ import annotations

import argparse
import time
from typing import Any

from clbackend.api.context import Context, engine_of
from clbackend.api.model import inspected_calls, load, network_of
from clbackend.cli import common, input_options
from clbackend.cli.inputs import given_or_seeded
from clbackend.cli.output import in_time, note, print_json, print_table, progress
from clbackend.ir.dimensions import Sizes
from clbackend.kernels.variants import Task, tuning_key
from clbackend.tuning.files import TuningFile, entry_for
from clbackend.tuning.tuner import Outcome, search, tasks_by_cost


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser)
    input_options.add_arguments(parser)
    parser.add_argument(
        "--budget",
        type=common.positive(float),
        default=300,
        metavar="SECONDS",
        help="stop searching after this long; the next run goes on from there (default: %(default)s)",
    )
    parser.add_argument("--again", action="store_true", help="also search for tasks that are tuned already")
    common.add_device(parser)
    common.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    with common.open_context(arguments) as context:
        target = engine_of(context).target
        file = TuningFile(context.device, target)
        stored = file.entries()
        model = load(arguments.model, context=context)
        file.merge({})  # Learn now, rather than after the search, that it cannot be written.
        model(*given_or_seeded(arguments.inputs, network_of(model), input_options.options_of(arguments)))
        tasks = {
            tuning_key(it): (it, call.sizes)
            for call in inspected_calls(model)
            for it in tasks_by_cost(call, target)
        }
        wanted = [it for key, it in tasks.items() if arguments.again or key not in stored]
        outcomes = _search_all(context, wanted, file, time.monotonic() + arguments.budget)

    report: dict[str, Any] = {
        **common.device_facts(context),
        "file": str(file.path),
        "tunable": len(tasks),
        "tuned_before": len(tasks) - len(wanted),
        "left": len(wanted) - sum(it.is_complete for it in outcomes.values()),
        "tasks": [_describe(key, outcome) for key, outcome in outcomes.items()],
    }
    if arguments.json:
        print_json(report)
    else:
        print(f"Device: {common.device_line(context)}\n")
        _print_report(report)
    return 0


def _search_all(
    context: Context, tasks: list[tuple[Task, Sizes]], file: TuningFile, deadline: float
) -> dict[str, Outcome]:
    """Stores each result at once, so that Ctrl-C loses only the task in hand."""
    engine, outcomes = engine_of(context), {}
    with progress(len(tasks)) as show:
        for done, (task, sizes) in enumerate(tasks):
            if time.monotonic() >= deadline:
                break
            key = tuning_key(task)
            show(done, key)
            outcome = outcomes[key] = search(engine, engine.target, task, deadline, sizes)
            for choice in outcome.wrong:
                note(f"warning: dropped {choice}, whose results differ from {outcome.default}'s on {key}")
            if outcome.is_complete or outcome.winner:
                file.merge({key: entry_for(outcome.winner, outcome.default_seconds, outcome.seconds)})
    return outcomes


def _describe(key: str, outcome: Outcome) -> dict[str, Any]:
    return {
        "task": key,
        "default": str(outcome.default),
        "winner": outcome.winner and str(outcome.winner),
        "default_seconds": outcome.default_seconds,
        "seconds": outcome.seconds,
        "compared": outcome.compared,
        "wrong": list(map(str, outcome.wrong)),
        "failed": list(map(str, outcome.failed)),
    }


def _print_report(report: dict[str, Any]) -> None:
    if improved := [it for it in report["tasks"] if it["winner"]]:
        print_table(
            ("Task", "Winner", ">Default", ">Tuned"),
            [
                (it["task"], it["winner"], in_time(it["default_seconds"]), in_time(it["seconds"]))
                for it in improved
            ],
        )
        print()
    print(f"{report['tunable']} tasks have a choice of kernels.", end=" ")
    print(f"Searched {len(report['tasks'])}, and found faster kernels for {len(improved)}.")
    if report["tuned_before"]:
        print(f"{report['tuned_before']} were tuned already; --again searches for them anew.")
    if report["left"]:
        print(f"Time ran out with {report['left']} left; the same command goes on with them.")
    print(f"Later runs read {report['file']}")
