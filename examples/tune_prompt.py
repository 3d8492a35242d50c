"""Tune the taste prompt with gepa, on the training users. It needs `pip install gepa`.

    gistbench prompt --taste > taste.txt
    python examples/tune_prompt.py log.csv taste.txt --model gpt-5.4-mini --reflector gpt-5.5

It writes tuned.txt and test-users.txt, and prints the commands that check one on the other.
"""

import argparse
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gepa

import gistbench
from gistbench.client import OpenAIClient

NO_ITEMS = "The prompt must keep the placeholder {items}, where the history goes."


class TasteAdapter(gepa.GEPAAdapter):
    """A candidate is {"prompt": text}, and an instance is a user's id."""

    def __init__(self, test: gistbench.TasteTest, model: OpenAIClient) -> None:
        self.test, self.model = test, model

    def evaluate(
        self, batch: list[str], candidate: dict[str, str], capture_traces: bool = False
    ) -> gepa.EvaluationBatch:
        if "{items}" in candidate["prompt"]:
            examples = self.test.examples("train", template=candidate["prompt"])
            prompts = {example["user_id"]: example["prompt"] for example in examples}
            with ThreadPoolExecutor(8) as threads:
                replies = list(threads.map(self.model.chat, map(prompts.get, batch)))
            grades = self.test.grade_all(batch, replies)
        else:
            replies, grades = [""] * len(batch), [(-1.0, NO_ITEMS)] * len(batch)
        traces = [
            {"Reply": reply, "Feedback": feedback}
            for reply, (_, feedback) in zip(replies, grades, strict=True)
        ]
        scores = [reward or 0.0 for reward, _ in grades]  # gepa has no score for a judge's failure
        return gepa.EvaluationBatch(replies, scores, traces if capture_traces else None)

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: gepa.EvaluationBatch, components: list[str]
    ) -> dict[str, list[dict[str, str]]]:
        return {"prompt": [{**trace, "Note": NO_ITEMS} for trace in eval_batch.trajectories]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("log")
    parser.add_argument("prompt", type=Path)
    parser.add_argument("--model", required=True, help="whose prompt is tuned")
    parser.add_argument("--reflector", required=True, help="who rewrites it")
    parser.add_argument("--judge", default="builtin:minilm")
    parser.add_argument("--calls", type=int, default=1000, help="about how many the model gets")
    given = parser.parse_args()

    test = gistbench.TasteTest(given.log, judge=given.judge)
    reflector = OpenAIClient(given.reflector)
    result = gepa.optimize(
        {"prompt": given.prompt.read_text(encoding="utf-8")},
        trainset=[example["user_id"] for example in test.examples("train")],
        adapter=TasteAdapter(test, OpenAIClient(given.model)),
        reflection_lm=lambda text: reflector.chat([{"role": "user", "content": text}]),
        reflection_minibatch_size=10,  # one user's lift is noisy
        max_metric_calls=given.calls,
    )
    Path("tuned.txt").write_text(result.best_candidate["prompt"], encoding="utf-8")
    users = "".join(f"{example['user_id']}\n" for example in test.examples("test"))
    Path("test-users.txt").write_text(users, encoding="utf-8")

    run = ["gistbench", "run", "-d", given.log, "-m", given.model, "--judge", given.judge]
    run += ["--only", "taste", "--users", "test-users.txt", "--results-db", "check.db"]
    print(shlex.join(run))
    print(shlex.join([*run, "--taste-prompt", "tuned.txt", "--label", "tuned"]))
    print(shlex.join(["gistbench", "compare", "tuned", given.model, "--results-db", "check.db"]))


if __name__ == "__main__":
    main()
