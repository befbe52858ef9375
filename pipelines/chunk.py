"""Cuts a document into chunks of whole sentences: by its headings, or by size."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from aionis.pipelines.blocks import Block
from aionis.pipelines.sentences import Sentence, is_prose, sentence_of, split_sentences

CHUNK_WORDS = 1_500
# Notes, slides and transcripts have less of their text than this in whole sentences.
_MIN_PROSE_SHARE = 0.25
_FRAGMENT_CHARS = 400
_FRONT_MATTER_SHARE = 0.1
# TeX draws the copyright sign as a circled "c", which starts a line of its own in a PDF's text.
_COPYRIGHT = re.compile(r"(?:©|Copyright\b|^c ).{0,12}\d{4}")


class Chunk(NamedTuple):
    heading: str
    sentences: list[Sentence]


def by_structure(blocks: Sequence[Block]) -> list[Chunk]:
    """One chunk for each heading that has text under it. A sentence that recurs counts once."""
    if all(block.is_heading for block in blocks):  # A list of short lines, such as notes.
        blocks = [Block(block.text) for block in blocks]
    chunks = _without_legal_notice(_sections(blocks, wrap=False))
    words = sum(sentence.words for sentence in sentences_in(chunks))
    prose = [Chunk(heading, list(filter(is_prose, sentences))) for heading, sentences in chunks]
    if sum(sentence.words for sentence in sentences_in(prose)) <= _MIN_PROSE_SHARE * words:
        prose = _sections(blocks, wrap=True)
    return [chunk for chunk in prose if chunk.sentences]


def by_size(sections: Sequence[Chunk], words: int = CHUNK_WORDS) -> list[Chunk]:
    """Repack sentences into chunks of at most `words`, each named for the section where it starts."""
    chunks: list[Chunk] = []
    room = 0
    for section in sections:
        for sentence in section.sentences:
            if not chunks or sentence.words > room:
                chunks.append(Chunk(section.heading, []))
                room = words
            chunks[-1].sentences.append(sentence)
            room -= sentence.words
    return chunks


def sentences_in(chunks: Sequence[Chunk]) -> list[Sentence]:
    return [sentence for chunk in chunks for sentence in chunk.sentences]


def _sections(blocks: Sequence[Block], wrap: bool) -> list[Chunk]:
    chunks = [Chunk("", [])]
    seen: set[str] = set()
    for block in blocks:
        if block.is_heading:
            chunks.append(Chunk(block.text, []))
            continue
        texts = split_sentences(block.text)
        if wrap:
            texts = [piece for text in texts for piece in _pieces(text)]
        for text in texts:
            if text not in seen and (sentence := sentence_of(text, len(seen))).terms:
                seen.add(text)
                chunks[-1].sentences.append(sentence)
    return chunks


def _without_legal_notice(chunks: list[Chunk]) -> list[Chunk]:
    """In a document's front matter, what follows a copyright line in its section is the licence."""
    room = _FRONT_MATTER_SHARE * len(sentences_in(chunks))
    kept = []
    for heading, sentences in chunks:
        room -= len(sentences)
        if room >= 0:
            sentences = list(takewhile(lambda sentence: not _COPYRIGHT.search(sentence.text), sentences))
        kept.append(Chunk(heading, sentences))
    return kept


def _pieces(text: str) -> list[str]:
    """Cut unpunctuated text to the length of a sentence, at spaces where it has them."""
    pieces = []
    start = 0
    while len(text) - start > _FRAGMENT_CHARS:
        space = text.rfind(" ", start + 1, start + _FRAGMENT_CHARS)
        end = space if space > 0 else start + _FRAGMENT_CHARS // 4
        pieces.append(text[start:end].strip())
        start = end
    return [*pieces, text[start:].strip()]
