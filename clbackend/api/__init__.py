"""The public API. `clbackend` re-exports it; import from there."""
