"""Operators of the user's own."""
