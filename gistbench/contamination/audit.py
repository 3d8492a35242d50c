"""Put the probes' questions to models, and decide what their answers show."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from gistbench.client.calls import (
    CHARACTERS_PER_TOKEN,
    CallFailedError,
    Chat,
    ContextOverflowError,
    Reply,
    Request,
)
from gistbench.client.engine import Engine
from gistbench.client.meter import Account, account
from gistbench.client.prices import Price
from gistbench.client.tasks import run_jobs
from gistbench.contamination import FEWEST_QUESTIONS
from gistbench.contamination.probes import (
    CannotApplyError,
    ItemProbe,
    Measurement,
    Probe,
    ProbeQuestion,
    Subject,
    TextProbe,
)
from gistbench.contamination.prompts import declines
from gistbench.contamination.rows import RowProbe
from gistbench.records.board import Sampling
from gistbench.records.contamination import (
    EVIDENCE,
    INCONCLUSIVE,
    NONE_FOUND,
    RECALL_ITEM,
    RECALL_ROW,
    RECALL_TEXT,
    SKIPPED,
    Exposure,
    ProbeResult,
)
from gistbench.run.jobs import Estimate, Progress, priced_usage
from gistbench.serialising import json_shape
from gistbench.stats import ALPHA, holm
from gistbench.store.database import stored_now
from gistbench.text import plural

EXAMPLES = 5
ASSUMPTIONS = (
    f"Prompts are measured at {CHARACTERS_PER_TOKEN} characters a token. Each reply is taken to "
    "fill its output cap, with no reasoning and nothing cached. Without --max-tokens, a reply that "
    "is cut off is asked for again with more room."
)

_PROBES: dict[str, Callable[[Subject], Probe]] = {
    RECALL_ITEM: ItemProbe,
    RECALL_ROW: RowProbe,
    RECALL_TEXT: TextProbe,
}
_REFUSED, _EMPTY, _FAILED = "refused", "empty", "failed"

Replies = Mapping[tuple[str, int, int], Reply]
"""One model's replies, by stage, question and arm. A call that failed has none."""


@dataclass(frozen=True)
class Example:
    """A question with its replies. Only `recall-text` has a `decoy_reply`."""

    given: str
    truth: str
    score: float
    reply: str
    decoy_reply: str | None = None


@json_shape(inline=["result"])
class ShownProbe(NamedTuple):
    """A probe's figures, which a store keeps, and its best answers, which quote the log."""

    result: ProbeResult
    examples: list[Example]


@json_shape(only=["exposure", "probes"], inline=["exposure"])
@dataclass(frozen=True)
class ModelAudit:
    """A finding, and by stage the answers that scored highest."""

    exposure: Exposure
    examples: dict[str, list[Example]]

    @property
    def is_complete(self) -> bool:
        return not any(probe.failed for probe in self.exposure.probes.values())

    @property
    def probes(self) -> dict[str, ShownProbe]:
        return {
            stage: ShownProbe(result, self.examples.get(stage, []))
            for stage, result in self.exposure.probes.items()
        }


class Call(NamedTuple):
    """One request of a question. `key` is its key in `Replies`."""

    key: tuple[str, int, int]
    request: Request
    user_id: str | None


class Auditor:
    """The same questions for every model. `skipped` has the reason of each probe that has none."""

    def __init__(self, subject: Subject, stages: Collection[str], sampling: Sampling) -> None:
        self.subject = subject
        self.sampling = sampling
        self.probes: list[Probe] = []
        self.skipped: dict[str, str] = {}
        self._stages = [stage for stage in _PROBES if stage in stages]
        for stage in self._stages:
            try:
                self.probes.append(_PROBES[stage](subject))
            except CannotApplyError as reason:
                self.skipped[stage] = str(reason)

    def calls(self) -> Iterator[Call]:
        for probe in self.probes:
            for position, question in enumerate(probe.questions):
                for arm, request in enumerate(question.requests):
                    yield Call((probe.stage, position, arm), request, question.user_id)

    def estimate(self, prices: Mapping[str, Price | None]) -> Estimate:
        """`prices` has each model's."""
        questions = len(prices) * sum(len(probe.questions) for probe in self.probes)
        estimate = Estimate(plural(questions, "question"), ASSUMPTIONS)
        estimate.notes += [f"{stage} is skipped. {why}" for stage, why in self.skipped.items()]
        for (model, price), (_, request, _) in product(prices.items(), self.calls()):
            written = self.sampling.max_tokens or request.default_max_tokens
            usage = priced_usage(1, request.estimated_tokens, written, price)
            estimate.add(request.stage, model, price, usage)
        return estimate

    async def ask(self, engine: Engine, chat: Chat, progress: Progress) -> Replies:
        replies = {}

        async def ask_one(call: Call) -> None:
            # The cache notes whose rows a call holds, so that `store forget` can find it.
            account.set(replace(account.get() or Account(), user_id=call.user_id))
            with progress.job():
                try:
                    replies[call.key] = await chat.ask(call.request)
                except ContextOverflowError as error:
                    raise CallFailedError(f"{error} Give --max-tokens a lower cap.") from None

        await run_jobs(engine, self.calls(), ask_one)
        return replies

    def conclude(self, model: str, replies: Replies, sources: Collection[str] = ()) -> ModelAudit:
        """Test each probe against its control, with Holm's correction across the probes."""
        results = {stage: ProbeResult(SKIPPED, reason) for stage, reason in self.skipped.items()}
        by_probe = [_ProbeReplies(probe, replies) for probe in self.probes]
        p_values = holm([one.measured.p_value if one.measured else 1.0 for one in by_probe])
        examples = {}
        for probe, own, p_value in zip(self.probes, by_probe, p_values, strict=True):
            results[probe.stage], examples[probe.stage] = own.result(p_value), own.examples()
        subject = self.subject
        settings = [
            f"name:{subject.name}",
            f"probes:{','.join(self._stages)}",
            f"n:{subject.questions}",
            f"seed:{subject.seed}",
            *self.sampling.departures,
        ]
        exposure = Exposure(
            model=model,
            data=subject.dataset.digest,
            dataset=subject.dataset.name,
            settings="|".join(settings),
            audited=stored_now(),
            probes={stage: results[stage] for stage in self._stages},
            sources=sorted(sources),
        )
        return ModelAudit(exposure, examples)


class _ProbeReplies:
    """One probe's replies. A question is tested only if each of its calls got an answer."""

    def __init__(self, probe: Probe, replies: Replies) -> None:
        self._questions: Sequence[ProbeQuestion] = probe.questions
        self._unanswered: Counter[str] = Counter()
        self._answers: dict[int, list[str]] = {}
        for position, question in enumerate(probe.questions):
            own = [replies.get((probe.stage, position, n)) for n in range(len(question.requests))]
            if problems := [problem for reply in own if (problem := _problem(reply))]:
                self._unanswered.update(problems)
            else:
                self._answers[position] = [reply.text for reply in own if reply]
        self.measured: Measurement | None = probe.measure(self._answers) if self._answers else None

    def result(self, p_value: float) -> ProbeResult:
        """`p_value` is the corrected one. Evidence stands however many calls went unanswered."""
        measured, unanswered = self.measured, self._unanswered
        if measured and measured.support and p_value < ALPHA:
            verdict, reason = EVIDENCE, None
        else:
            reason = self._why_inconclusive()
            verdict = INCONCLUSIVE if reason else NONE_FOUND
        counted = ProbeResult(
            verdict=verdict,
            reason=reason,
            calls=sum(len(question.requests) for question in self._questions),
            refused=unanswered[_REFUSED],
            empty=unanswered[_EMPTY],
            failed=unanswered[_FAILED],
            tested=len(self._answers),
        )
        if not measured:
            return counted
        return replace(
            counted,
            hits=measured.hits,
            rate=measured.rate,
            control=measured.control,
            ci=list(measured.ci) if measured.ci else None,
            p_uncorrected=measured.p_value,
            p_value=p_value,
            guesses=measured.guesses,
        )

    def _why_inconclusive(self) -> str | None:
        asked, tested = len(self._questions), len(self._answers)
        if failed := self._unanswered[_FAILED]:
            return f"{plural(failed, 'call')} failed."
        if tested >= max(asked / 2, min(asked, FEWEST_QUESTIONS)):
            return None
        return f"Only {tested:,} of {plural(asked, 'question')} got an answer."

    def examples(self) -> list[Example]:
        scores = self.measured.scores if self.measured else {}
        examples = []
        for position in sorted(scores, key=lambda position: -scores[position])[:EXAMPLES]:
            given, truth, *_ = self._questions[position]
            examples.append(
                Example(given, truth, float(scores[position]), *self._answers[position])
            )
        return examples


def _problem(reply: Reply | None) -> str | None:
    """Why a reply is no answer. It depends on the reply alone, never on whether it is right."""
    if reply is None:
        return _FAILED
    if reply.refused or declines(reply.text):
        return _REFUSED
    return None if reply.text.strip() else _EMPTY
