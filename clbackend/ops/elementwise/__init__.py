"""Operators that are one expression for each element, and so fuse with their neighbours."""
