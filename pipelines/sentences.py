"""Splits text into sentences and terms, with rules that need no model of the language."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from aionis.pipelines.blocks import UNSPACED

MAX_SUMMARY_WORDS = 200
MAX_SENTENCE_WORDS = 70
_MIN_SENTENCE_WORDS = 5
# Cutting words to their first letters stands in for a stemmer, in any language that inflects at the end.
_STEM_LETTERS = 6

# `\w` leaves out the vowel signs of Indic scripts, so their blocks are named.
_WORD = re.compile(rf"([{UNSPACED}]+)|((?:[^\W{UNSPACED}]|[\u0900-\u0963\u0970-\u0dff])+)")
_BOUNDARY = re.compile(r"[.!?؟।][\"'”’»)]*\s+|[。！？][”」）]*\s*")
_ABBREVIATION = re.compile(r"\b(?:[^\W\d]|Mrs?|Ms|Dr|Prof|St|Fig|Eq|No|vs|cf|al|pp)\.\s*$")
_FULL_STOP = re.compile(r"[.!?؟।。！？][\"'”’»)」）]*$")
_CODE_MARK = re.compile(r"[{}<>=|\\_$#@*/\[\]`]")
_FUNCTION_WORDS = frozenset(
    """about after all also and any are because been before being between both but can could did does each
    either for from had has have her here him his how however into its just like may might more most much must
    new nor not now off once one only other our out over own same see shall she should since some such than
    that the their them then there these they this those through thus too two under until use used uses using
    very was way were what when where whether which while who why will with within without would yet you
    your""".split()  # noqa: SIM905
)


class Sentence(NamedTuple):
    position: int
    text: str
    words: int
    terms: tuple[str, ...]


def words_of(text: str) -> list[str]:
    """Lower-case words. Where a script has no spaces, each pair of neighbouring characters is one."""
    words: list[str] = []
    for run, word in _WORD.findall(text.casefold()):
        words += [word] if word else [run[at : at + 2] for at in range(max(1, len(run) - 1))]
    return words


def sentence_of(text: str, position: int = 0) -> Sentence:
    words = words_of(text)
    pairs = 0 if text.isascii() else sum(map(_is_unspaced, words))
    terms = (
        word[:_STEM_LETTERS].removesuffix("s")
        for word in words
        if (len(word) > 2 or _is_unspaced(word)) and word not in _FUNCTION_WORDS and not word.isdigit()
    )
    # Pairs overlap, so two of them make one word of length.
    return Sentence(position, text, len(words) - pairs // 2, tuple(dict.fromkeys(terms)))


def _is_unspaced(word: str) -> bool:
    return word >= "\u0e00" and re.match(f"[{UNSPACED}]", word) is not None


def split_sentences(paragraph: str) -> list[str]:
    sentences = []
    start = 0
    for boundary in _BOUNDARY.finditer(paragraph):
        end = boundary.end()
        before = paragraph[max(start, boundary.start() - 5) : end]
        if not paragraph[end : end + 1].islower() and not _ABBREVIATION.search(before):
            sentences.append(paragraph[start:end].strip())
            start = end
    return [text for text in (*sentences, paragraph[start:].strip()) if text]


def is_prose(sentence: Sentence) -> bool:
    """Whether this reads as a whole sentence, unlike a label, a fragment or a line of code."""
    return (
        _MIN_SENTENCE_WORDS <= sentence.words <= MAX_SENTENCE_WORDS
        and _FULL_STOP.search(sentence.text) is not None
        and sentence.text[0] not in ",.;:)"
        and len(_CODE_MARK.findall(sentence.text)) <= sentence.words / 6
    )


def term_weights(sentences: Sequence[Sentence]) -> dict[str, float]:
    """Tf-idf over sentences: high for a term that recurs, and low for one that is everywhere."""
    counts = Counter(term for sentence in sentences for term in sentence.terms)
    return {term: count * math.log((len(sentences) + 1) / count) for term, count in counts.items()}


def word_budget(sentences: Sequence[Sentence]) -> int:
    """A summary may be a quarter as long as its source, up to a limit."""
    return min(MAX_SUMMARY_WORDS, sum(sentence.words for sentence in sentences) // 4)


def fill(ranked: Iterable[Sentence], budget: int) -> list[Sentence]:
    """Take sentences, best first, while they fit and say something new; return them in reading order."""
    taken: list[Sentence] = []
    for sentence in ranked:
        terms = set(sentence.terms)
        repeats = any(len(terms.intersection(other.terms)) > 0.7 * len(terms) for other in taken)
        if not taken or (sentence.words <= budget and not repeats):
            taken.append(sentence)
            budget -= sentence.words
        if budget < 2 * _MIN_SENTENCE_WORDS:
            break
    return sorted(taken)
