"""Compiled kernels on disk. This is the only use of numba's private interface.

It is made only with releases that it was checked against, and gains two things over numba's own
cache, which serves any other release:

- Before reading its cache, numba imports all that it could compile, SciPy's BLAS included. That
  takes as long as the rest of a mid-sized solve, and kernels use none of it.
- numba runs whatever machine code it finds. Here each entry has a checksum, and a file of its own,
  so that processes which compile at the same time cannot mix theirs up.
"""

import hashlib
import os
import pickle
import sys
from contextlib import suppress
from typing import Any

from mdpsolve.support.errors import InputError
from mdpsolve.support.files import replacing

OLDEST_NUMBA, NEWEST_NUMBA = (0, 61), (0, 68)


def take_over_cache(dispatcher: Any) -> None:
    """Have a caching dispatcher keep its kernels here, if this release of numba is known."""
    import numba

    if OLDEST_NUMBA <= numba.version_info.short <= NEWEST_NUMBA:
        cache = dispatcher._cache
        edition = (cache._impl.locator.get_source_stamp(), numba.__version__, sys.version)
        stem = os.path.join(cache.cache_path, cache._impl.filename_base)
        cache._cache_file = _Entries(stem, repr(edition).encode())
        cache.load_overload = cache._load_overload


class _Entries:
    """One kernel's files, by numba's key: the types of the arguments, and the processor."""

    def __init__(self, stem: str, edition: bytes) -> None:
        self._stem, self._edition = stem, edition

    def load(self, key: Any) -> Any:
        """The entry, or None if it is missing, damaged or from another edition of the source."""
        with suppress(OSError), open(self._path(key), "rb") as file:
            checksum, packed = file.read(hashlib.sha256().digest_size), file.read()
            if checksum == self._checksum(packed):
                saved_key, entry = pickle.loads(packed)
                return entry if saved_key == key else None
        return None

    def save(self, key: Any, entry: Any) -> None:
        from numba.core.serialize import dumps

        packed = dumps((key, entry))
        with suppress(InputError), replacing(self._path(key)) as file:
            file.write(self._checksum(packed) + packed)

    def _path(self, key: Any) -> str:
        return f"{self._stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc"

    def _checksum(self, packed: bytes) -> bytes:
        return hashlib.sha256(self._edition + packed).digest()
