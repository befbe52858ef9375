"""Recall of `guide`, lexical and semantic: how often the step that a query means comes near the top.

Usage: python benchmarks/retrieval.py
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from aionis import Aionis


def recall(name: str, pairs: list[dict[str, str]]) -> None:
    with TemporaryDirectory() as store:
        memory = Aionis(store)
        ids = [memory.observe("t", summary=pair["step"], outcome="succeeded").memory_id for pair in pairs]
        for semantic in (False, True):
            guides = (
                memory.guide("t", text=pair["query"], semantic=semantic, max_chars=10**7) for pair in pairs
            )
            ranks = [
                [item.memory_id for item in guide.use_now].index(id)
                for guide, id in zip(guides, ids, strict=True)
            ]
            first, top = (sum(rank < most for rank in ranks) / len(ranks) for most in (1, 5))
            print(
                f"| {name} ({len(pairs)}) | {'semantic' if semantic else 'lexical'} | {first:.2f} "
                f"| {top:.2f} |"
            )


def main() -> None:
    print("| Queries | Ranking | Recall at 1 | Recall at 5 |")
    recall("Paraphrases", json.loads(Path(__file__).with_name("paraphrases.json").read_text())["pairs"])


if __name__ == "__main__":
    main()
