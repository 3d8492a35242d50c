"""How well the embedded judges agree with labels, and which threshold the labels favour.

    python benchmarks/embedded_judges.py PAIRS.csv [MAPPINGS.csv TAXONOMY.csv]

PAIRS has the columns interest, object_text and relevant (0 or 1). MAPPINGS has interest and
category_id, in the ids of TAXONOMY.
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score, f1_score

from gistbench.embeddings.categories import Sorter
from gistbench.embeddings.topics import lexical_matcher, minilm_matcher
from gistbench.files import ASSETS
from gistbench.records.taxonomy import Taxonomy

THRESHOLDS = np.arange(0.02, 0.8, 0.02)


def best_threshold(scores, relevant):
    verdicts = scores >= THRESHOLDS[:, None]
    f1 = 2 * (verdicts & relevant).sum(axis=1) / (verdicts.sum(axis=1) + relevant.sum())
    return THRESHOLDS[f1.argmax()]


def held_out(scores, relevant, interests):
    """Each interest's verdicts, at the threshold that suits all the other interests best."""
    verdicts = np.zeros(len(scores), dtype=bool)
    for interest in set(interests):
        own = interests == interest
        verdicts[own] = scores[own] >= best_threshold(scores[~own], relevant[~own])
    return verdicts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pairs")
    parser.add_argument("mappings", nargs="?")
    parser.add_argument("taxonomy", nargs="?", default=ASSETS / "taxonomy.csv")
    files = parser.parse_args()
    pairs = pd.read_csv(files.pairs)
    relevant, interests = pairs.relevant.to_numpy(bool), pairs.interest.to_numpy()
    for name, matcher in [("minilm", minilm_matcher()), ("lexical", lexical_matcher())]:
        scores = np.array(
            [matcher.scores([row.interest], [row.object_text]).item() for row in pairs.itertuples()]
        )
        verdicts = scores >= matcher.threshold
        print(
            f"builtin:{name}: F1 {f1_score(relevant, verdicts):.2f} and kappa "
            f"{cohen_kappa_score(relevant, verdicts):.2f} at its threshold of {matcher.threshold}; "
            f"the labels favour {best_threshold(scores, relevant):.2f}; F1 held out by interest "
            f"{f1_score(relevant, held_out(scores, relevant, interests)):.2f}"
        )
        if files.mappings:
            mappings = pd.read_csv(files.mappings)
            sorter = Sorter(Taxonomy.from_csv(files.taxonomy), matcher.meaning)
            right = mappings.category_id == sorter.categorize(list(mappings.interest))
            print(f"  categories: {right.sum()} of {len(right)} as labelled")


if __name__ == "__main__":
    main()
