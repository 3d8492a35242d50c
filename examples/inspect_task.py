"""The taste test as an Inspect task. It needs `pip install inspect-ai`.

    inspect eval examples/inspect_task.py -T log=$PWD/log.csv --model openai/gpt-5.4-mini

Its log has each user's lift, with the feedback, and their mean.
"""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser, GenerateConfig
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer
from inspect_ai.solver import TaskState

import gistbench

MESSAGES = {"system": ChatMessageSystem, "user": ChatMessageUser}


@task
def taste(log: str, judge: str = "builtin:minilm", split: str = "test") -> Task:
    test = gistbench.TasteTest(log, judge=judge)

    @scorer(metrics=[mean()])
    def lift() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score:
            reward, feedback = test.grade(str(state.sample_id), state.output.completion)
            if reward is None:
                return Score.unscored(explanation=feedback)
            # As in `gistbench run`, an unusable reply has no lift. -1 is only for training.
            return Score(value=0.0 if reward == -1 else reward, explanation=feedback)

        return score

    samples = [
        Sample(
            [
                MESSAGES[message["role"]](content=message["content"])
                for message in example["prompt"]
            ],
            id=example["user_id"],
        )
        for example in test.examples(split)
    ]
    return Task(samples, scorer=lift(), config=GenerateConfig(temperature=0))
