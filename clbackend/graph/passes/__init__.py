"""Rewrites that make a graph faster, and never change a bit of an integer result."""

from __future__ import annotations

from clbackend.graph.graph import Graph, Schedule


def optimize(graph: Graph) -> Schedule:
    return Schedule.of(graph)
