"""Raising our errors as the classes that another runtime's programs catch."""

from __future__ import annotations

from collections.abc import Mapping

from clbackend.errors import Error


class Translation:
    """In this context, an error of one of the given kinds is raised again as the class that goes with it."""

    def __init__(self, classes: Mapping[type[Error], type[Error]]) -> None:
        self._classes = classes

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is None:
            return
        for kind, translated in self._classes.items():
            if isinstance(error, kind):
                if not isinstance(error, translated):
                    raise translated(str(error)) from error
                return
