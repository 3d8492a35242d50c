"""The judge that `cite` or `audit` asks, from the options that name it and say where it is."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gistbench.cli.engine_options import Endpoints
from gistbench.client.engine import Engine, EngineSettings
from gistbench.client.prices import Price
from gistbench.errors import InputError
from gistbench.records.board import NO_JUDGE, SELF_JUDGE, Entry, Sampling
from gistbench.run.plan import Connect, check_judge_name, is_llm
from gistbench.store.boards import StoredBoard


@dataclass(frozen=True)
class JudgeRequest:
    """The fields are `--judge` and `asking_options`, as given."""

    judge: str | None
    judge_sampling: Sampling
    endpoints: Endpoints
    engine_settings: EngineSettings

    def check(self) -> None:
        """Refuse anything but one judge that exists."""
        if self.name in (SELF_JUDGE, NO_JUDGE):
            raise InputError(
                "This command needs one judge to ask. Give --judge a language model's name, or "
                "builtin:minilm, which needs no key."
            )
        check_judge_name(self.name)

    @property
    def name(self) -> str:
        return NO_JUDGE if self.judge is None else self.judge

    @property
    def makes_calls(self) -> bool:
        return is_llm(self.name)

    @property
    def label(self) -> str:
        """The name with the settings that apply to it, as a signature has it."""
        return (
            Entry(self.name, sampling=self.judge_sampling).label if self.makes_calls else self.name
        )

    def price_of(self, model: str) -> Price | None:
        return self.engine_settings.price(model, self.endpoints.judge)

    def on_board(self, stored: StoredBoard) -> "JudgeRequest":
        """The board's judge with its settings, unless another is named."""
        if self.judge not in (None, stored.board.judge):
            return self
        own = self.judge_sampling if self.judge_sampling.departures else stored.board.judge_sampling
        return replace(self, judge=stored.board.judge, judge_sampling=own)

    def check_address(self, stored: StoredBoard) -> None:
        """Refuse to look for the board's judge at a URL that nobody has said it is at."""
        endpoints, last = self.endpoints, stored.runs[-1].details.judge_url
        told = endpoints.judge_base_urls or endpoints.base_urls
        if self.makes_calls and not told and last != str(endpoints.judge):
            raise InputError(
                f"This board's judge is {self.name}, last reached at "
                f"{last or 'a client in Python'}, but this audit would look for it at "
                f"{endpoints.judge}. Say where it is with --judge-base-url, or choose another "
                "--judge."
            )

    @asynccontextmanager
    async def engine(self, cache: Path | None) -> AsyncIterator[tuple[Engine, Connect]]:
        """An engine with this call cache, and the way to reach a judge through it."""
        async with Engine(self.engine_settings, cache) as engine:
            yield engine, partial(self.endpoints.connect_judge, engine)
