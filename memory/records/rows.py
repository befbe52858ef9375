"""A row of a user's file, before it is checked."""

import re
from typing import Any

from msgspec import Struct

NOT_UTF8 = "it is not UTF-8 text; save the file as UTF-8"
UNDECODED = re.compile("[\udc80-\udcff]")


class Row(Struct, gc=False):
    """One record, or the `problem` that kept it from being read. A CSV row's cells are all text."""

    line: int
    fields: dict[str, Any]
    problem: str | None = None
    is_csv: bool = False
    decimal_mark: str | None = None
