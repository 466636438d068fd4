"""Operators that reduce axes, or normalize by a reduction."""
