"""Reads the content of an HTML page, leaving out its navigation, code and data tables."""

from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from aionis.pipelines.blocks import Block

_NOT_CONTENT = (
    "script, style, noscript, template, svg, nav, aside, footer, button, select, textarea, pre, [hidden], "
    "[aria-hidden=true], [role=navigation], [role=banner], [role=contentinfo], [role=dialog], "
    "#toc, .toc, .sidebar, #footer, .footer, .headerlink"
)
_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_BLOCKS = _HEADINGS | {
    *("p", "div", "li", "dt", "dd", "td", "th", "blockquote", "section", "article", "header", "main"),
    *("ul", "ol", "table", "hr", "summary", "figcaption", "address"),
}
# A paragraph that is mostly link text is a menu or a table of contents.
_MAX_LINK_SHARE = 0.6


def as_utf8(data: bytes) -> bytes:
    """Convert a page from the encoding that it declares."""
    return LexborHTMLParser(data, encoding=True).raw_html


def html_blocks(html: str) -> Iterator[Block]:
    page = LexborHTMLParser(html)
    skipped = {node.mem_id for node in page.css(_NOT_CONTENT)}
    # Header cells tell a table of data from one that only lays out the page.
    skipped.update(table.mem_id for table in page.css("table:has(> * > tr > th):not(:has(p))"))
    root = page.css_first("main, [role=main]") or page.body
    parts: list[str] = []
    linked = 0
    # An explicit stack, since pages nest deeper than Python recurses. None closes a block.
    stack: list[tuple[LexborNode | None, bool, bool]] = [(None, False, False), (root, False, False)]
    while stack:
        node, in_heading, in_link = stack.pop()
        if node is None or node.tag in _BLOCKS or (node.tag == "pre" and parts):
            text = "".join(parts).strip()
            if text and (in_heading or linked <= _MAX_LINK_SHARE * len(text)):
                yield Block.of_lines(map(str.strip, text.split("\n")), in_heading)
            parts, linked = [], 0
        if node is None or node.mem_id in skipped:
            continue
        if node.tag == "-text":
            parts.append(node.text_content or "")
            linked += len(parts[-1].strip()) if in_link else 0
        elif node.tag == "br":
            parts.append(" ")
        else:
            in_heading = in_heading or node.tag in _HEADINGS
            in_link = in_link or (node.tag == "a" and "href" in node.attributes)
            if node.tag in _BLOCKS:
                stack.append((None, in_heading, in_link))
            stack.extend((child, in_heading, in_link) for child in reversed([*node.iter(include_text=True)]))
