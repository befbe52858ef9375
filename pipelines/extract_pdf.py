"""Rebuilds headings and paragraphs from the lines of a PDF's text layer."""

import ctypes
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import pypdfium2
from pypdfium2 import raw

from aionis.memory.records.errors import InputError
from aionis.pipelines.blocks import Block

MAX_PAGES = 3_000

_CONTENTS_LEADER = re.compile(r"(?:\. ?){5}| \. ?\d+$")
_MONOSPACE = re.compile(rb"(?i)mono|courier|consol|cm[a-z]*tt|sftt|monl")
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})
_HEADING_SCALE = 1.12
_SHORT_LINE = 0.7


class _Line(NamedTuple):
    text: str
    font_size: float
    is_monospace: bool


def pdf_blocks(data: bytes) -> Iterator[Block]:
    lines = _without_margins(_pages(data))
    if not lines:
        return
    sizes: Counter[float] = Counter()
    for line in lines:
        sizes[line.font_size] += len(line.text)
    body_size = sizes.most_common(1)[0][0]
    full_width = sorted(len(line.text) for line in lines)[len(lines) * 3 // 4]
    # Monospace marks code, except in a document that is typed in it throughout.
    has_code = sum(line.is_monospace for line in lines) < 0.8 * len(lines)

    paragraph: list[str] = []
    for line in lines:
        is_heading = line.font_size > _HEADING_SCALE * body_size
        is_skipped = (has_code and line.is_monospace) or _CONTENTS_LEADER.search(line.text)
        if is_heading or is_skipped or line.text[0] == "•":
            yield Block.of_lines(paragraph)
            paragraph = []
        if is_skipped:
            continue
        paragraph.append(line.text.lstrip("• "))
        if is_heading or (len(line.text) < _SHORT_LINE * full_width and _may_end_paragraph(paragraph)):
            yield Block.of_lines(paragraph, is_heading)
            paragraph = []
    yield Block.of_lines(paragraph)


def _may_end_paragraph(paragraph: list[str]) -> bool:
    """Formulas and wide scripts cut lines short in mid-sentence, so a short line is not enough."""
    line = paragraph[-1]
    return line.endswith((".", "!", "?", ":", "。")) or (line[:1].isascii() and not line[:1].islower())


def _pages(data: bytes) -> list[list[_Line]]:
    try:
        with pypdfium2.PdfDocument(data) as document:
            if len(document) > MAX_PAGES:
                raise InputError(f"the PDF is longer than the limit of {MAX_PAGES:,} pages; split it")
            pages = [_lines(page) for page in document]
            if any(pages):
                return pages
            if any(next(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]), None) for page in document):
                raise InputError("the PDF is scanned: it has images but no text layer; run OCR on it first")
            raise InputError("the PDF is empty: its pages hold no text")
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise InputError("the PDF is encrypted; save a copy without the password") from error
        raise InputError("the PDF is damaged, has no pages or is not a PDF; export it again") from error


def _lines(page: pypdfium2.PdfPage) -> list[_Line]:
    layer = page.get_textpage()
    lines = []
    for match in re.finditer(r"\S(?:[^\r\n]*\S)?", layer.get_text_range()):
        # Both ends of a line are probed, since one word in another font does not make a heading or code.
        ends = [raw.FPDFText_GetCharIndexFromTextIndex(layer, at) for at in (match.start(), match.end() - 1)]
        size = min(raw.FPDFText_GetFontSize(layer, index) for index in ends)
        is_monospace = all(_is_monospace(layer, index) for index in ends)
        lines.append(_Line(match[0].translate(_LIGATURES), round(size, 1), is_monospace))
    page.close()
    return lines


def _is_monospace(layer: pypdfium2.PdfTextPage, index: int) -> bool:
    name = ctypes.create_string_buffer(128)
    raw.FPDFText_GetFontInfo(layer, index, name, len(name), None)
    return _MONOSPACE.search(name.value) is not None


def _without_margins(pages: list[list[_Line]]) -> list[_Line]:
    """Drop running headers, footers and page numbers: edge lines that recur but for their digits."""

    def edges(page: list[_Line]) -> dict[int, str]:
        indexes = {0, 1, len(page) - 2, len(page) - 1}.intersection(range(len(page)))
        return {index: re.sub(r"\d+", "", page[index].text) for index in indexes}

    seen = Counter(text for page in pages for text in set(edges(page).values()))
    kept = []
    for page in pages:
        margins = {index for index, text in edges(page).items() if not text or seen[text] >= 3}
        kept += [line for index, line in enumerate(page) if index not in margins]
    return kept or [line for page in pages for line in page]
