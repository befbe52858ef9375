"""Writes outcome tables that played no part in the router's design, for peers.py to confirm it on.

    python benchmarks/held_out_tables.py FOLDER

They come from the data sets that scikit-learn bundles (`bench` dependency group). In `label-*` the
candidates are the classes. In `model-*` they are small models, scored on rows that they were not fitted to.
"""

import argparse
import gzip
import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn import datasets
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor, NearestCentroid
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import Bunch

Rewards = dict[str, NDArray[np.float64]]


def labels(data: Bunch) -> Rewards:
    return {f"class{label}": data.target == label for label in np.unique(data.target)}


def predictions(data: Bunch, models: dict[str, object]) -> Rewards:
    folds = KFold(5, shuffle=True, random_state=0)
    return {name: cross_val_predict(one, data.data, data.target, cv=folds) for name, one in models.items()}


def classifiers(data: Bunch) -> Rewards:
    models = {
        "bayes": GaussianNB(),
        "centroid": NearestCentroid(),
        "stump": DecisionTreeClassifier(max_depth=2, random_state=0),
        "tree": DecisionTreeClassifier(max_depth=6, random_state=0),
    }
    return {name: found == data.target for name, found in predictions(data, models).items()}


def regressors(data: Bunch) -> Rewards:
    """Graded rewards: 1 for an exact prediction, 0 for one that is two standard deviations off."""
    models = {
        "linear": LinearRegression(),
        "neighbours": KNeighborsRegressor(),
        "tree": DecisionTreeRegressor(random_state=0),
    }
    return {
        name: (1 - abs(found - data.target) / (2 * data.target.std())).clip(0)
        for name, found in predictions(data, models).items()
    }


def write_table(path: Path, data: Bunch, rewards: Rewards) -> None:
    with gzip.open(path, "wt") as file:
        for row, values in enumerate(data.data.tolist()):
            context = dict(zip(data.feature_names, values, strict=True))
            outcomes = {name: float(column[row]) for name, column in rewards.items()}
            print(json.dumps({"context": context, "outcomes": outcomes}), file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description="Outcome tables from scikit-learn's data sets.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    digits, cancer, wine = datasets.load_digits(), datasets.load_breast_cancer(), datasets.load_wine()
    for name, data, score in (
        ("label-cancer", cancer, labels),
        ("label-digits", digits, labels),
        ("label-wine", wine, labels),
        ("model-cancer", cancer, classifiers),
        ("model-diabetes", datasets.load_diabetes(), regressors),
        ("model-digits", digits, classifiers),
    ):
        write_table(folder / f"{name}.jsonl.gz", data, score(data))


if __name__ == "__main__":
    main()
