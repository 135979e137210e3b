"""The CRC-32 of an array that is held in pieces, from the pieces' own.

A zip archive and a checkpoint both store the CRC of a whole array, which no rank holds. Passing a
running CRC from rank to rank would make them take turns. The zlib library can join CRCs
(crc32_combine), but the Python versions that we support do not all expose it, so it is done here.
"""

import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# Polynomials are bit strings, with the constant term highest: CRC-32's own, and x^8.
_MODULUS = 0xEDB88320
_ONE_BYTE_ON = 1 << 23


class Checksum(NamedTuple):
    crc: int
    length: int


def checksum(array: NDArray[Any] | bytes) -> Checksum:
    data = memoryview(array) if isinstance(array, bytes) else np.ascontiguousarray(array).data
    return Checksum(zlib.crc32(data), data.nbytes)


def joined_crc(pieces: Iterable[Checksum]) -> int:
    """The CRC of A + B is that of A, times x^8 for each byte of B, plus that of B."""
    crc = 0
    for piece, length in pieces:
        factor = _ONE_BYTE_ON
        while length and crc:
            crc = _times(factor, crc) if length & 1 else crc
            factor, length = _times(factor, factor), length >> 1
        crc ^= piece
    return crc


def _times(first: int, second: int) -> int:
    product = 0
    for bit in reversed(range(32)):
        product ^= second * (first >> bit & 1)
        second = second >> 1 ^ _MODULUS * (second & 1)
    return product
