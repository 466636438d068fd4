"""Operators that carry a state through time."""
