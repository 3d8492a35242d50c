"""Put the commonsense questions to models, or estimate what that would cost."""

from collections.abc import Sequence

from gistbench.client.calls import Chat, ContextOverflowError, Request
from gistbench.client.engine import Engine, EngineSettings
from gistbench.client.tasks import run_jobs
from gistbench.commonsense.accuracy import Accuracies, contrasts, mark_model
from gistbench.commonsense.questions import Question, Sets
from gistbench.errors import IncompleteError
from gistbench.records.board import Entry
from gistbench.run.connections import Endpoint
from gistbench.run.engines import call_cache, open_engine
from gistbench.run.jobs import Estimate, Progress, ShowProgress, priced_usage
from gistbench.text import plural

STAGE = "commonsense"
OUTPUT_CAP = 32


def estimate_questions(
    sets: Sets, entries: Sequence[Entry], endpoint: Endpoint, settings: EngineSettings
) -> Estimate:
    prompts = [_request(one).estimated_tokens for of_set in sets.values() for one in of_set]
    assumptions = f"A reply is taken to be {OUTPUT_CAP} tokens, with no reasoning and none cached."
    estimate = Estimate(plural(len(prompts), "question"), assumptions)
    for entry in entries:
        price = settings.price(entry.model, endpoint.address)
        usage = priced_usage(len(prompts), sum(prompts), len(prompts) * OUTPUT_CAP, price)
        estimate.add(STAGE, entry.model, price, usage)
    return estimate


async def ask_questions(
    sets: Sets,
    entries: Sequence[Entry],
    endpoint: Endpoint,
    settings: EngineSettings,
    show_progress: ShowProgress,
) -> Accuracies:
    """A failed call is never a wrong answer: there is no result until each one has a reply."""

    def connect(engine: Engine) -> dict[str, Chat]:
        return {one.label: endpoint.connect(engine, one.model, one.sampling) for one in entries}

    cache = call_cache("commonsense")
    progress = Progress("question", total=len(entries) * sum(map(len, sets.values())))
    async with open_engine(settings, cache, connect, progress, show_progress) as (engine, chats):
        replies = {label: await _ask(engine, chat, sets, progress) for label, chat in chats.items()}
    if why := progress.why_incomplete():
        raise IncompleteError(why)
    models = [mark_model(label, sets, own) for label, own in replies.items()]
    return Accuracies(models, contrasts(models))


async def _ask(engine: Engine, chat: Chat, sets: Sets, progress: Progress) -> dict[str, str]:
    """The model's replies, by the question's text. One whose call failed is missing."""
    replies: dict[str, str] = {}

    async def ask(question: Question) -> None:
        with progress.job():
            try:
                replies[question.text] = (await chat.ask(_request(question))).text
            except ContextOverflowError as error:
                raise ContextOverflowError(f"{error} Give the model more context.") from None

    # Questions of like length go together, so that a local model's batches hold little padding.
    questions = [question for of_set in sets.values() for question in of_set]
    await run_jobs(engine, sorted(questions, key=lambda one: len(one.text)), ask)
    return replies


def _request(question: Question) -> Request:
    return Request(STAGE, question.messages, default_max_tokens=OUTPUT_CAP, expects_json=False)
