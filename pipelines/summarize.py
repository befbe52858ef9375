"""Extractive summarisers. Each ranks the sentences of some chunks and fills the word budget."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from aionis.pipelines.chunk import Chunk, sentences_in
from aionis.pipelines.sentences import Sentence, fill, term_weights, word_budget

_DAMPING = 0.85
# Bounds the steps whose cost is quadratic in the number of sentences.
_MAX_FINALISTS = 600


def lead(chunks: Sequence[Chunk]) -> list[Sentence]:
    """The opening sentences."""
    sentences = sentences_in(chunks)
    return fill(sentences, word_budget(sentences))


def outline(chunks: Sequence[Chunk]) -> list[Sentence]:
    """The first sentence of each chunk, the opening and the longest first; then their second, and so on."""
    ordered = [chunks[0], *sorted(chunks[1:], key=lambda chunk: -len(chunk.sentences))]
    ranked = sorted(
        (depth, rank, sentence)
        for rank, chunk in enumerate(ordered)
        for depth, sentence in enumerate(chunk.sentences)
    )
    return fill((sentence for _, _, sentence in ranked), word_budget(sentences_in(chunks)))


def frequency(chunks: Sequence[Chunk]) -> list[Sentence]:
    """After SumBasic (Nenkova and Vanderwende, 2005): favour common terms, less so once they are used."""
    sentences = sentences_in(chunks)
    counts = Counter(term for sentence in sentences for term in sentence.terms)
    weights = {term: count / (len(sentences) + 1) for term, count in counts.items()}

    def value(sentence: Sentence) -> float:
        # Dividing by the full length would pick only the shortest sentences.
        return sum(weights[term] for term in sentence.terms) / math.sqrt(sentence.words)

    def ranked() -> Iterator[Sentence]:
        remaining = sorted(sentences, key=value, reverse=True)[:_MAX_FINALISTS]
        while remaining:
            best = max(remaining, key=value)
            remaining.remove(best)
            yield best
            for term in best.terms:
                weights[term] **= 2

    return fill(ranked(), word_budget(sentences))


def textrank(chunks: Sequence[Chunk]) -> list[Sentence]:
    """TextRank (Mihalcea and Tarau, 2004) within each chunk, then across the chunks' best sentences."""
    share = max(1, _MAX_FINALISTS // len(chunks))
    finalists = [sentence for chunk in chunks for sentence in _by_centrality(chunk.sentences)[:share]]
    if len(finalists) > _MAX_FINALISTS:
        finalists = finalists[:: math.ceil(len(finalists) / _MAX_FINALISTS)]
    return fill(_by_centrality(finalists), word_budget(sentences_in(chunks)))


def _by_centrality(sentences: Sequence[Sentence]) -> list[Sentence]:
    import numpy as np

    columns = {term: column for column, term in enumerate(term_weights(sentences))}
    has_term = np.zeros((len(sentences), len(columns)))
    for row, sentence in enumerate(sentences):
        has_term[row, [columns[term] for term in sentence.terms]] = 1
    lengths = np.log1p([sentence.words for sentence in sentences])
    links = (has_term @ has_term.T) / np.add.outer(lengths, lengths)
    np.fill_diagonal(links, 0)
    links /= np.maximum(links.sum(axis=0), 1e-12)
    ranks = np.linalg.solve(np.eye(len(sentences)) - _DAMPING * links, np.ones(len(sentences)))
    # Rounding keeps ties in reading order on every machine.
    return [sentences[row] for row in np.argsort(-ranks.round(9), kind="stable")]
