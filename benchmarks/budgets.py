"""Reward against cost under several average budgets.

    python benchmarks/budgets.py FOLDER [--table llm-swebench] [--seeds 20]

FOLDER holds the outcome tables that docs/routing.md names. Each candidate's mean cost in the table is
its declared price.
"""

import argparse
from pathlib import Path
from statistics import fmean

from aionis.eval.outcome_tables import read_table
from aionis.eval.replay import replay_tables
from aionis.memory.records.decisions import Limits


def main() -> None:
    parser = argparse.ArgumentParser(description="Reward against cost under several budgets.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--table", default="llm-swebench")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--budgets", type=float, nargs="+", default=[0.05, 0.1, 0.2, 0.3, 0.5])
    options = parser.parse_args()
    path = options.folder / f"{options.table}.jsonl.gz"
    table = read_table(path)
    prices = table.mean_costs()
    print(f"{'budget':>8}{'cost':>9}{'of budget':>11}{'reward':>9}{'error':>8}  best candidate within it")
    for budget in options.budgets:
        ours = replay_tables([path], seeds=options.seeds, limits=Limits(budget=budget)).tables[0].policies[0]
        rewards = [
            fmean(case.rewards[tool] for case in table.cases) for tool in prices if prices[tool] <= budget
        ]
        cost, error = ours.mean_cost or float("nan"), ours.standard_error or float("nan")
        print(
            f"{budget:8.3f}{cost:9.4f}{cost / budget:11.1%}{ours.mean_reward:9.3f}{error:8.3f}",
            f"{max(rewards, default=float('nan')):6.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
