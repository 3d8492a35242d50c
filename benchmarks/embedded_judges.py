"""How well the embedded judges agree with labels.

    python benchmarks/embedded_judges.py FOLDER [--taxonomy FILE] [--multilingual]

A CSV file in FOLDER with the columns interest, object_text and relevant (0 or 1) is scored by F1.
One with interest and category_id is scored by the share of names mapped as labelled. The ids of
`x-names.csv` are those of `x-taxonomy.csv`; without such a file, they are those of --taxonomy.

A seeded hash of each text or name splits every file in two. Change the rules by the `tuning` half
alone, so that the `held back` half stays a fair test.
"""

import argparse
import asyncio
from pathlib import Path

import pandas as pd
from sklearn.metrics import accuracy_score, f1_score

from gistbench.judges.embedded import EmbeddedJudge, lexical_judge, minilm_judge, multilingual_judge
from gistbench.records.taxonomy import Taxonomy
from gistbench.seeds import digest


def half_of(text: str) -> str:
    return "held back" if int(digest("judge-labels", 1, text), 16) % 2 else "tuning"


async def relevance_f1(judge: EmbeddedJudge, pairs: pd.DataFrame) -> float:
    verdicts = [
        bool(await judge.relevant(pair.interest, [pair.object_text])) for pair in pairs.itertuples()
    ]
    return float(f1_score(pairs.relevant == "1", verdicts))


async def mapping_accuracy(judge: EmbeddedJudge, names: pd.DataFrame, taxonomy: Taxonomy) -> float:
    found = await judge.categorize(list(names.interest), taxonomy)
    return float(accuracy_score(names.category_id.astype(int), found))


async def measure(folder: Path, other_taxonomy: Path | None, multilingual: bool) -> pd.DataFrame:
    """A row for each half of each label file, and a column for each judge."""
    judges = {"minilm": minilm_judge(), "lexical": lexical_judge()}
    if multilingual:
        judges["multilingual"] = multilingual_judge()
    rows = []
    for file in sorted(folder.glob("*.csv")):
        labels = pd.read_csv(file, dtype=str, keep_default_na=False)
        if "interest" not in labels:
            continue
        taxonomy = None
        if "relevant" not in labels:
            own = file.with_name(f"{file.stem.removesuffix('-names')}-taxonomy.csv")
            taxonomy_file = own if own.exists() else other_taxonomy
            if taxonomy_file is None:
                print(f"Skipped {file.name}: give --taxonomy the file that holds its ids.")
                continue
            taxonomy = Taxonomy.from_csv(taxonomy_file)
        texts = labels.interest if taxonomy else labels.object_text
        for half, part in labels.groupby(texts.map(half_of)):
            row = {"file": file.stem, "half": half, "rows": len(part)}
            for name, judge in judges.items():
                if taxonomy:
                    row[name] = await mapping_accuracy(judge, part, taxonomy)
                else:
                    row[name] = await relevance_f1(judge, part)
            rows.append(row)
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--taxonomy", type=Path)
    parser.add_argument("--multilingual", action="store_true", help="needs the extra `local`")
    options = parser.parse_args()
    table = asyncio.run(measure(options.folder, options.taxonomy, options.multilingual))
    if table.empty:
        parser.error(f"{options.folder} has no label files.")
    print(table.to_string(index=False, float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
