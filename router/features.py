"""Turns a context and its text into what the model compares. Both loops use these definitions."""

import re
import struct
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cache
from math import log
from zlib import crc32

from aionis.memory.records.model import Context, Scale

CENTRE = 128  # The byte of a typical number, and of a missing one.
SPAN = 48  # Bytes to a standard deviation.
MAX_WORDS = 48
_MAX_TEXT = 2000
_MAX_TERM = 40

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: spaces, if any, do not mark off the words.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
)
_ASCII_WORD = re.compile("[a-z0-9]+")


@cache
def _word_pattern() -> re.Pattern[str]:
    # `\w` leaves out combining marks, and so would cut Indic words at every vowel sign.
    marks = "".join(c for c in map(chr, range(0x300, 0x2000)) if unicodedata.category(c)[0] == "M")
    return re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}][{marks}]*)+)")


def words(text: str | None) -> list[str]:
    """The words of `text` in order, without case or Latin accents; unspaced scripts give character pairs."""
    if not text:
        return []
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    plain = re.sub("(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", text).casefold())
    found: list[str] = []
    for run, word in _word_pattern().findall(unicodedata.normalize("NFC", plain)):
        found += [word] if word else [run[i : i + 2] for i in range(max(1, len(run) - 1))]
    return found


def word_terms(text: str) -> list[str]:
    """The first distinct words: the opening of a request says most about its kind."""
    return [word[:_MAX_TERM] for word in list(dict.fromkeys(words(text[:_MAX_TEXT])))[:MAX_WORDS]]


def label_term(key: str, value: str) -> str:
    """A short name for one key having one text value."""
    term = f"{key}={value}"
    return term if len(term) <= _MAX_TERM else f"{term[:_MAX_TERM]}#{crc32(ascii(term).encode()):x}"


def rarity(holders: int, prototypes: int) -> float:
    """The squared weight of a term that `holders` of the prototypes have."""
    return log(1 + prototypes / max(holders, 1))


def floats(packed: bytes) -> Sequence[float]:
    return struct.unpack(f"<{len(packed) // 4}f", packed)


def point(scale: Scale, context: Context) -> list[float]:
    """Where the context's numbers stand among those seen, interpolated between quantiles."""
    knots = floats(scale.knots)
    width = len(knots) // max(len(scale.keys), 1)
    place = []
    for column, key in enumerate(scale.keys):
        value = context.get(key)
        if value is None or isinstance(value, str):
            place.append(float(CENTRE))
            continue
        first, last = column * width, (column + 1) * width - 1
        value = min(max(value, knots[first]), knots[last])
        above = bisect_left(knots, value, first, last)
        below = bisect_right(knots, value, first, last + 1) - 1
        share = (value - knots[below]) / (knots[above] - knots[below]) if above > below else 0.0
        place.append(scale.levels[below] + share * (scale.levels[above] - scale.levels[below]))
    return place
