"""What every document format is read into."""

import re
from collections.abc import Iterable
from typing import NamedTuple

# Scripts written without spaces between words: Thai, kana and Han.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_UNSPACED_BREAK = re.compile(f"\n(?<=[{UNSPACED}，。、]\n)(?=[{UNSPACED}])")


class Block(NamedTuple):
    """One paragraph or heading."""

    text: str
    is_heading: bool = False

    @classmethod
    def of_lines(cls, lines: Iterable[str], is_heading: bool = False) -> "Block":
        """Undo line wrapping."""
        return cls(_UNSPACED_BREAK.sub("", "\n".join(lines)).replace("\n", " "), is_heading)
