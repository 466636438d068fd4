"""Kernel families. Each states a task, and lists the variants that turn it into launches."""
