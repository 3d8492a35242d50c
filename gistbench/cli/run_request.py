"""From the options of `run` to a plan. All that can be checked without a call is checked here."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from gistbench.cli.engine_options import Endpoints
from gistbench.client.engine import EngineSettings
from gistbench.client.prices import Price
from gistbench.data import Dataset
from gistbench.errors import InputError
from gistbench.files import read_text
from gistbench.profilers.predictions import PredictionsProfiler
from gistbench.records.board import NO_JUDGE, SELF_JUDGE, Board, Entry, Sampling
from gistbench.records.oracle import Oracle, load_bundled_oracle
from gistbench.records.oracle_use import NO_ORACLE, GivenOracle
from gistbench.records.rule import EvidenceRule
from gistbench.records.taxonomy import NO_TAXONOMY, OFFICIAL_SIGNATURE, Taxonomy
from gistbench.report.tables import Table
from gistbench.report.usage import estimate_table
from gistbench.run.defaults import JudgeChoice, default_judge, implied_taxonomy, named_taxonomy
from gistbench.run.estimate import ASSUMPTIONS, estimate
from gistbench.run.plan import Plan, is_llm
from gistbench.run.resuming import pending_work
from gistbench.run.shards import Shard
from gistbench.store.database import Database
from gistbench.text import listing, plural

log = logging.getLogger(__name__)


class Prepared(NamedTuple):
    plan: Plan
    user_ids: list[str]
    oracle: GivenOracle | None
    drop_oracle: bool = False
    shard: Shard | None = None
    precision: float | None = None

    def estimate(
        self, db: Database | None, endpoints: Endpoints, settings: EngineSettings
    ) -> Table:
        """The cost of what is left to do. `db` is the store, if it exists already."""
        plan, judge = self.plan, self.plan.board.judge
        pending = pending_work(db, plan, self.user_ids, since=settings.fresh_since)

        def price_of(model: str) -> Price | None:
            return settings.price(model, endpoints.judge if model == judge else endpoints.models)

        ledger = estimate(plan, pending, price_of, batch=settings.batch)
        return estimate_table(ledger, plural(len(pending), "user"), price_of, ASSUMPTIONS)


@dataclass(frozen=True)
class RunRequest:
    """What to measure. The fields are the options of `run`, with their defaults."""

    models: Sequence[str]
    judge: str | None = None
    judge_sampling: Sampling = field(default_factory=Sampling)
    num_users: int = 0
    seed: int = Board.seed
    shard: Shard | None = None
    precision: float | None = None
    predictions: str | None = None
    oracle: str | None = None
    freeze_oracle: bool = False
    taxonomy: str | None = None
    no_taxonomy: bool = False
    no_judge: bool = False
    test_set_size: int = Board.test_set_size
    max_backing: int = Board.max_backing
    pool_size: int = Board.pool_size
    thresholds: dict[str, int] = field(default_factory=dict)
    chunk_size: int = Entry.chunk_size
    max_history: int | None = None
    prompt: str | None = None
    sampling: Sampling = field(default_factory=Sampling)

    @property
    def files(self) -> list[str | None]:
        """The files that the run reads, which no output may overwrite."""
        return [self.predictions, self.oracle, self.taxonomy, self.prompt]

    def prepare(self, dataset: Dataset, db: Database | None, endpoints: Endpoints) -> Prepared:
        """`db` is the store, if it exists already. It is only read."""
        if self.shard and self.precision:
            raise InputError("--precision needs all the users in one place. Leave out --shard.")
        users = dataset.sample_users(self.num_users, self.seed)
        entries = self._entries()
        predictions = self._predictions(dataset, users)
        taxonomy, oracle = self._taxonomy_and_oracle(dataset, users)
        judge = self._judge(
            dataset, db, entries, endpoints, needed=bool(taxonomy) or not self.no_judge
        )
        board = Board(
            dataset.digest,
            judge.name,
            taxonomy.signature if taxonomy else NO_TAXONOMY,
            EvidenceRule(dataset.config.signals, **self.thresholds),
            judge.sampling,
            use_judge=not self.no_judge,
            test_set_size=self.test_set_size,
            max_backing=self.max_backing,
            pool_size=self.pool_size,
            seed=self.seed,
        )
        if oracle and oracle.oracle.judge not in (None, board.judge_label):
            log.warning(
                "The oracle %s was made with another judge, %s.", oracle.name, oracle.oracle.judge
            )
        plan = Plan(dataset, board, taxonomy, entries, predictions)
        own = self.shard.of(users) if self.shard else users
        return Prepared(plan, own, oracle, self.oracle == NO_ORACLE, self.shard, self.precision)

    def _entries(self) -> list[Entry]:
        asked: dict[str, Any] = {"chunk_size": self.chunk_size, "sampling": self.sampling}
        if self.prompt:
            path = Path(self.prompt)
            asked |= {
                "prompt": read_text(path).replace("\r\n", "\n").strip(),
                "prompt_name": path.stem,
            }
            if not asked["prompt"]:
                raise InputError(
                    f"The prompt {path} is empty. Write the model's instructions in it."
                )
        if self.predictions and self.max_history:
            raise InputError("--max-history cannot apply to --predictions, which are already made.")
        entries = []
        for model in self.models:
            plain = Entry(model, max_history=self.max_history)
            prompted = replace(plain, **asked)
            entries.append(prompted if is_llm(model) and not self.predictions else plain)
            if entries[-1] != prompted:
                log.info("%s is not prompted, so prompt and sampling options pass it by.", model)
        return entries

    def _predictions(self, dataset: Dataset, users: list[str]) -> PredictionsProfiler | None:
        if not self.predictions:
            return None
        predictions = PredictionsProfiler.from_file(self.predictions)
        if predictions.user_ids.isdisjoint(users):
            raise InputError(
                f"{self.predictions} has none of this run's users. It has "
                f"{listing(sorted(predictions.user_ids), 3) or 'nobody'}; "
                f"they are {listing(users, 3)}."
            )
        if strangers := sorted(predictions.user_ids - set(dataset.user_ids)):
            log.warning(
                "These predicted users are not in %s: %s.", dataset.name, listing(strangers, 5)
            )
        if missing := [user for user in users if user not in predictions.user_ids]:
            log.warning(
                "%s lacks %s, who will score 0: %s.",
                *(self.predictions, plural(len(missing), "user"), listing(missing, 5)),
            )
        return predictions

    def _taxonomy_and_oracle(
        self, dataset: Dataset, users: list[str]
    ) -> tuple[Taxonomy | None, GivenOracle | None]:
        if self.taxonomy and self.no_taxonomy:
            raise InputError("Give --taxonomy or --no-taxonomy, not both.")
        path = "" if self.oracle == NO_ORACLE else self.oracle or ""
        oracle, name = (Oracle.from_file(path), Path(path).name) if path else (None, "official")
        taxonomy = None
        if not self.no_taxonomy:
            named = self.taxonomy and named_taxonomy(self.taxonomy)
            taxonomy = named or implied_taxonomy(dataset, oracle, path)
        if dataset.official and self.oracle is None:
            if taxonomy and taxonomy.signature != OFFICIAL_SIGNATURE:
                log.info("The official oracle needs the official taxonomy, so it is not used.")
            else:
                oracle = load_bundled_oracle()
        if not oracle:
            if self.freeze_oracle:
                raise InputError("--freeze-oracle needs the file to freeze. Give it with --oracle.")
            return taxonomy, None
        return taxonomy, GivenOracle.checked(
            oracle,
            name,
            taxonomy=taxonomy,
            taxonomy_was_named=bool(self.taxonomy),
            user_ids=users,
            frozen=self.freeze_oracle,
        )

    def _judge(
        self,
        dataset: Dataset,
        db: Database | None,
        entries: list[Entry],
        endpoints: Endpoints,
        *,
        needed: bool,
    ) -> JudgeChoice:
        if not needed:
            return JudgeChoice(NO_JUDGE, Sampling())
        name, sampling = self.judge, self.judge_sampling
        if name is None:
            name, inherited = default_judge(
                db,
                dataset,
                entries,
                from_predictions=bool(self.predictions),
                model_address=endpoints.models,
                judge_url_given=bool(endpoints.judge_base_urls),
            )
            sampling = sampling if sampling.departures else inherited
        return JudgeChoice(name, sampling if is_llm(name) or name == SELF_JUDGE else Sampling())
