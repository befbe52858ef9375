"""Scores a summary against its source, from 0 to 1, without a reference summary.

Three measures count equally, so that no one way of summarising is the score's own objective:

- coverage: how many of the document's key terms appear;
- focus: how much of the summary is spent on them;
- emphasis: how much appears of what the author put first, in headings and at the start of sections.

Each is 0.5 for what randomly drawn sentences of the allowed length reach, and 1 for what a greedy search on
that measure alone reaches. Wording that is not in the source, repetition and excess length scale the mean
down. The score does not measure truth, coherence or readability, and it marks a good paraphrase down.
"""

import heapq
import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from aionis.pipelines.chunk import Chunk, sentences_in
from aionis.pipelines.sentences import (
    Sentence,
    fill,
    sentence_of,
    split_sentences,
    term_weights,
    word_budget,
    words_of,
)

_RANDOM_DRAWS = 30
_KEY_TERMS = 50
_OPENING_SENTENCES = 3
_OPENING_SHARE = 1 / 3


class _Measure(NamedTuple):
    """A sum of weights over a summary's terms."""

    weights: dict[str, float]
    counts_repeats: bool = False

    def of(self, summary: Sequence[Sentence]) -> float:
        terms = [term for sentence in set(summary) for term in sentence.terms]
        return math.fsum(
            self.weights.get(term, 0.0) for term in (terms if self.counts_repeats else set(terms))
        )

    def best_first(self, sentences: Sequence[Sentence]) -> Iterator[Sentence]:
        """Yield the sentence that adds the most weight a word, again and again (lazy greedy search)."""
        left = dict(self.weights)

        def entry(sentence: Sentence) -> tuple[float, Sentence]:
            return -sum(left.get(term, 0.0) for term in sentence.terms) / sentence.words, sentence

        heap = sorted(map(entry, sentences))
        while heap:
            best = entry(heapq.heappop(heap)[1])
            if heap and best > heap[0]:
                heapq.heappush(heap, best)
                continue
            yield best[1]
            if not self.counts_repeats:
                left.update(dict.fromkeys(best[1].terms, 0.0))


def score(summary: str, source: Sequence[Chunk]) -> float:
    """Score `summary` against a document's sections, as `chunk.by_structure` gives them."""
    sentences = sentences_in(source)
    written = [sentence_of(text) for line in summary.splitlines() for text in split_sentences(line)]
    length = sum(sentence.words for sentence in written)
    if not length or not sentences:
        return 0.0
    budget = word_budget(sentences)
    draws = random.Random(0)
    random_summaries = [
        fill(draws.sample(sentences, min(len(sentences), 200)), budget) for _ in range(_RANDOM_DRAWS)
    ]
    key_terms = dict(heapq.nlargest(_KEY_TERMS, term_weights(sentences).items(), key=lambda item: item[1]))
    measures = (_Measure(key_terms), _Measure(key_terms, counts_repeats=True), _Measure(_emphasised(source)))
    content = fmean(
        _on_scale(
            measure.of(written),
            chance=fmean(map(measure.of, random_summaries)),
            ceiling=measure.of(fill(measure.best_first(sentences), budget)),
        )
        for measure in measures
    )
    allowed = max(budget, *(sentence.words for sentence in sentences))
    brevity = min(1.0, allowed / length) ** 2
    return round(content * _fidelity(written, sentences) * brevity, 4)


def _on_scale(value: float, chance: float, ceiling: float) -> float:
    if value <= chance * (1 + 1e-9):
        return 0.5 * value / chance if chance else 0.0
    return 0.5 + 0.5 * (value - chance) / (max(value, ceiling) - chance)


def _emphasised(source: Sequence[Chunk]) -> dict[str, float]:
    """Weigh the terms of the document's opening, and of each heading and first sentence by section size."""
    sentences = sentences_in(source)
    counts = Counter(term for sentence in sentences for term in sentence.terms)
    passages = [(_OPENING_SHARE / _OPENING_SENTENCES, each.terms) for each in sentences[:_OPENING_SENTENCES]]
    for heading, section in source:
        share = (1 - _OPENING_SHARE) * len(section) / len(sentences)
        passages.append((share, sentence_of(heading).terms + section[0].terms))

    weights: dict[str, float] = defaultdict(float)
    for share, terms in passages:
        # Rare terms identify a passage; common ones would be matched by any sentence.
        rarity = {term: 1 / math.sqrt(counts[term]) for term in terms if term in counts}
        total = sum(rarity.values())
        for term, weight in rarity.items():
            weights[term] += share * weight / total
    return weights


def _fidelity(written: list[Sentence], sentences: Sequence[Sentence]) -> float:
    """The share of the summary's words that follow the source's wording and repeat no earlier sentence."""
    unseen = {pair for sentence in written for pair in pairwise(words_of(sentence.text))}
    for sentence in sentences:
        if not unseen:
            break
        unseen.difference_update(pairwise(words_of(sentence.text)))
    credit = 0.0
    for sentence in set(written):
        pairs = list(pairwise(words_of(sentence.text)))
        credit += sentence.words * (1 - sum(pair in unseen for pair in pairs) / max(1, len(pairs)))
    return credit / sum(sentence.words for sentence in written)
