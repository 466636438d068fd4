"""Operators whose result is as long as their data says. The count is an option of the one that fills it."""
