"""Operators. Each is pure: types in, descriptions of work out."""
