"""`TasteTest`: the taste test's prompts, and a reward for any one completion."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple

import pandas as pd

from gistbench.analysis.feedback import feedback
from gistbench.api.evaluation import checked_options, dataset_of
from gistbench.client.calls import CallFailedError
from gistbench.client.engine import Engine
from gistbench.client.reasoning import final_answer, json_answer
from gistbench.client.tasks import run_jobs, run_sync, together
from gistbench.data.holdout import hold_out
from gistbench.errors import InputError
from gistbench.files import StrPath, id_text, shown
from gistbench.files.locations import default_store
from gistbench.judges.base import Judge
from gistbench.lift import score_taste
from gistbench.options.runs import RunOptions
from gistbench.profilers.llm import taste_question
from gistbench.prompts.replies import read_taste
from gistbench.records.board import SELF_JUDGE
from gistbench.records.evidence import MOST_WORDS
from gistbench.records.outcome import TASTE
from gistbench.records.taste import GROUP_SIZE, TasteProfile, users_in
from gistbench.run.connections import Endpoint
from gistbench.run.prepare import prepare_run
from gistbench.run.runner import connect_model
from gistbench.run.settings import checked_prompt, model_settings, run_settings
from gistbench.run.split import DEFAULT_TEST_SHARE, users_for_testing
from gistbench.steps.taste import judge_taste
from gistbench.store.database import cache_path_of, existing_store

Completion = str | Sequence[Mapping[str, Any]] | Mapping[str, Any]

UNUSABLE_REWARD = -1.0

_UNUSABLE = (
    'The reply could not be read. It must be a JSON object, as in {"likes": ["..."], "dislikes": '
    f'["..."]}}, with names of at most {MOST_WORDS} words.'
)
_NOBODY = "control:random"  # a run is prepared for an entry, and this one needs no endpoint
_TESTS_IN_MEMORY = 1024


class Grade(NamedTuple):
    """`reward` is the user's lift, -1 for an unusable completion, or None if the judge failed."""

    reward: float | None
    feedback: str


class TasteTest:
    """The taste test that `run` makes with the same options, for tuning a prompt or a model.

    `data` is a DataFrame, or whatever `run -d` takes. The store is only read, for its groups and
    its judge, and an LLM judge's replies go to its call cache. `test_share` of the groups are for
    testing, as under `export --training --split`.
    """

    def __init__(
        self,
        data: pd.DataFrame | StrPath,
        *,
        results_db: StrPath | None = None,
        test_share: float = DEFAULT_TEST_SHARE,
        **options: Any,
    ) -> None:
        if not 0 < test_share < 1:
            raise InputError(f"test_share is {test_share}. Give a share between 0 and 1.")
        checked, judges = checked_options("TasteTest", options | {"only": TASTE})
        if checked.judge == SELF_JUDGE:
            raise InputError("TasteTest has no model to judge itself. Give another judge.")
        self._entry = model_settings(TASTE, checked, Endpoint()).entry
        nobody = model_settings(_NOBODY, RunOptions(), Endpoint())
        settings = run_settings([], checked, models=[nobody], **judges)
        dataset, store = dataset_of(data, checked), results_db or default_store()
        with existing_store(store) as db:
            self._run = run = prepare_run(settings, dataset, db)
        if not (run.plan.holdout and run.groups[0].number):
            raise InputError(
                f"Lift takes {GROUP_SIZE} users whose hidden items were not all received alike. "
                "Give more users."
            )
        self._cache, self._holdout = cache_path_of(store), run.plan.holdout
        self._test = lru_cache(_TESTS_IN_MEMORY)(self._holdout.test)
        whole = hold_out(dataset, self._holdout.share)  # so that forgetting a user moves no other
        testing = users_for_testing(whole, run.plan.board.seed, test_share)
        # A group that was formed under --users may have both sides, and then serves neither.
        self._users = {
            split: users_in(group for group in run.groups if belongs(group.members))
            for split, belongs in (("train", testing.isdisjoint), ("test", testing.issuperset))
        }

    def examples(
        self, split: Literal["train", "test"], template: str | None = None
    ) -> list[dict[str, Any]]:
        """Each user's `user_id` and `prompt`. A `template` is the text of a `--taste-prompt`."""
        if split not in self._users:
            raise InputError(f"There is no split {shown(split)}. Give 'train' or 'test'.")
        if not self._users[split]:
            raise InputError(f"No whole group is in the {split} split. Raise num_users.")
        entry, plan = self._entry, self._run.plan
        if template is not None:
            entry = replace(entry, taste_prompt=checked_prompt(template, "template"))

        def prompt(user: str) -> list[dict[str, str]]:
            visible = self._holdout.visible_history(user).newest(entry.max_history)
            noun = plan.dataset.config.object_name
            return taste_question(visible, entry.taste_rows, entry, plan.board, noun).messages

        return [{"user_id": user, "prompt": prompt(user)} for user in self._users[split]]

    def grade(self, user_id: str, completion: Completion) -> Grade:
        """Grade raw text, chat messages that end in the answer, or a dict of likes and dislikes."""
        return self.grade_all([user_id], [completion])[0]

    def grade_all(self, user_ids: Sequence[str], completions: Sequence[Completion]) -> list[Grade]:
        """`grade` for many at once, which keeps an LLM judge's endpoint busy."""
        if len(user_ids) != len(completions):
            raise InputError("Give one user id for each completion.")
        users = [id_text(user, "a user id", "TasteTest") for user in user_ids]
        if strangers := [user for user in users if user not in self._run.group_of]:
            raise InputError(
                f"The user {shown(strangers[0])} is not in this test. Take ids from `examples`."
            )
        return run_sync(self._grade_all(users, [_profile_in(one) for one in completions]))

    def reward(
        self,
        prompts: object,
        completions: Sequence[Completion],
        user_id: Sequence[str],
        **_: object,
    ) -> list[float | None]:
        """A reward function for TRL's trainers, which pass each column of the examples by name."""
        return [grade.reward for grade in self.grade_all(user_id, completions)]

    async def _grade_all(
        self, users: Sequence[str], profiles: Sequence[TasteProfile | None]
    ) -> list[Grade]:
        run = self._run
        grades: dict[int, Grade] = {}
        positions = defaultdict(list)
        for position, user in enumerate(users):
            positions[user].append(position)

        async with Engine(run.settings.engine, self._cache) as engine:
            judge = run.plan.shared_judge(partial(connect_model, run, engine))
            assert judge

            async def grade_user(user: str) -> None:
                own = await together(
                    self._grade(user, profiles[at], judge) for at in positions[user]
                )
                grades.update(zip(positions[user], own, strict=True))

            await run_jobs(engine, positions, grade_user, jobs_are_users=True)
        return [grades[position] for position in range(len(users))]

    async def _grade(self, user_id: str, profile: TasteProfile | None, judge: Judge) -> Grade:
        if profile is None:
            return Grade(UNUSABLE_REWARD, _UNUSABLE)
        test = self._test(self._run.group_of[user_id].members)
        try:
            result = await judge_taste(profile, test, self._run.plan.board.seed, judge)
        except CallFailedError as error:
            return Grade(None, f"The judge failed. {error}")
        if result.unjudged:
            return Grade(None, f"The judge left {result.unjudged:,} of the items unjudged.")
        scores = score_taste(user_id, test, result)
        reward = scores.identity_auc if self._run.plan.dataset.has_one_signal else scores.lift
        return Grade(reward, feedback(user_id, test, result))


def _profile_in(completion: Completion) -> TasteProfile | None:
    """Read a completion as a run reads a reply."""
    if isinstance(completion, Mapping) and "role" in completion:
        completion = [completion]
    if isinstance(completion, Mapping):
        return read_taste(json.dumps(dict(completion), default=list))
    if completion and not isinstance(completion, str):
        completion = completion[-1].get("content") or ""
    if not isinstance(completion, str):  # content in parts
        completion = "".join(part.get("text", "") for part in completion or ())
    return read_taste(json_answer(final_answer(completion), truncated=False))
