#!/usr/bin/env python3
"""Compare random ONNX graphs with ONNX Runtime. Each has symbolic lengths, and is called at four sizes.

Case N is the same on every run with the same options: `--first N --count 1 --show` repeats it, and prints its
graph. Exits with 1 if any is wrong. Needs the `dev` extra.
"""

import sys
from functools import partial
from pathlib import Path

import onnx

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import clbackend as clb
from tests.support import isolated_cases, onnx_graphs

HANG_SECONDS = 600  # A graph may be compiled for each call, in several segments.


def exercise(arguments, seed, context):
    graph = onnx_graphs.random_graph(seed, arguments.only, arguments.steps)
    if arguments.show:
        print(onnx.printer.to_text(graph.graph()), flush=True)
    try:
        problems = list(onnx_graphs.differences(graph, context))
    except clb.UnsupportedError as error:
        return "refused", str(error)
    except clb.Error as error:
        problems = [str(error)]
    return "wrong" if problems else "right", "\n".join(problems[:3])


def main():
    parser, names = isolated_cases.parser_for(__doc__, 2000), list(onnx_graphs.PROPOSALS)
    parser.add_argument(
        "--only", nargs="+", choices=names, default=names, metavar="KIND", help=", ".join(names)
    )
    parser.add_argument("--steps", type=int, default=8, help="how many kinds are drawn for a graph")
    parser.add_argument("--show", action="store_true", help="print each graph")
    arguments = parser.parse_args()
    return isolated_cases.run_all(partial(exercise, arguments), arguments, HANG_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
