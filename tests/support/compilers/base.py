"""What all the GPUs' compilers have in common."""

import zlib
from dataclasses import dataclass
from pathlib import Path

from clbackend.runtime.cache import DiskCache, cache_folder, key_of

SCRIPTS = Path(__file__).resolve().parents[3] / "scripts"


@dataclass
class Resources:
    registers: int  # Of 32 bits, for each work-item.
    threads: int | None  # What the compiler says of occupancy, in its own terms.
    spills: int  # Private arrays that were left in memory count too.


class Compiler:
    """For a GPU that is not here. It has a `name`, and the `target` that such a GPU would get."""

    syntax = None  # Where a hot loop can be read from the text of a listing.

    def listing(self, source):
        """The assembly of a program with one kernel. Listings are cached, since each takes seconds."""
        cache, key = (
            DiskCache(cache_folder() / "listings"),
            key_of(self.name, self.target.build_options, source),
        )
        if cached := cache.get(key):
            return zlib.decompress(cached).decode()
        text = self._compile(source)
        cache.put(key, zlib.compress(text.encode()))
        return text

    def is_complete(self, listing):
        return True

    def resources(self, listing):
        raise NotImplementedError

    def _compile(self, source):
        raise NotImplementedError

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass
