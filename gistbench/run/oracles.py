"""A run's taxonomy and oracle, each of which can imply the other."""

import logging
from pathlib import Path

from gistbench.data import Dataset
from gistbench.errors import InputError
from gistbench.official import load_bundled_oracle, named_taxonomy
from gistbench.records.oracle import NO_ORACLE, GivenOracle, Oracle
from gistbench.records.taxonomy import (
    OFFICIAL_SIGNATURE,
    Taxonomy,
    load_default_taxonomy,
)
from gistbench.run.settings import RunSettings

log = logging.getLogger(__name__)


def taxonomy_and_oracle(
    settings: RunSettings, dataset: Dataset, users: list[str]
) -> tuple[Taxonomy | None, GivenOracle | None]:
    oracle, path = _named_oracle(settings)
    name = path.name if path else "given" if oracle else "official"
    taxonomy = _taxonomy(settings, dataset, oracle, path)
    if dataset.official and settings.oracle is None:
        if taxonomy and taxonomy.signature != OFFICIAL_SIGNATURE:
            log.info("The official oracle needs the official taxonomy, so it is not used.")
        else:
            oracle = load_bundled_oracle()
    if not oracle:
        if settings.freeze_oracle:
            raise InputError("--freeze-oracle needs the file to freeze. Give it with --oracle.")
        return taxonomy, None
    return taxonomy, GivenOracle.checked(
        oracle,
        name,
        taxonomy=taxonomy,
        taxonomy_was_named=bool(settings.taxonomy),
        user_ids=users,
        frozen=settings.freeze_oracle,
        data_digest=None if settings.same_users else dataset.digest,
    )


def taxonomy_of(settings: RunSettings, dataset: Dataset) -> Taxonomy | None:
    return _taxonomy(settings, dataset, *_named_oracle(settings))


def _named_oracle(settings: RunSettings) -> tuple[Oracle | None, Path | None]:
    if isinstance(settings.oracle, Oracle):
        return settings.oracle, None
    if settings.oracle and settings.oracle != NO_ORACLE:
        return Oracle.from_file(settings.oracle), Path(settings.oracle)
    return None, None


def _taxonomy(
    settings: RunSettings, dataset: Dataset, oracle: Oracle | None, oracle_path: Path | None
) -> Taxonomy | None:
    """The one that was named; else the official one for the official oracle or split; else ours."""
    if settings.no_taxonomy:
        if settings.taxonomy:
            raise InputError("Give --taxonomy or --no-taxonomy, not both.")
        return None
    if given := settings.taxonomy:
        return given if isinstance(given, Taxonomy) else named_taxonomy(given)
    implied = oracle.taxonomy if oracle else None
    if implied != OFFICIAL_SIGNATURE and (implied or not dataset.official):
        return load_default_taxonomy()
    beside = oracle_path.with_name("categories.csv") if oracle_path else None
    if beside and beside.is_file():  # as in the reference's checkout, which spares a download
        try:
            if (found := Taxonomy.from_csv(beside)).signature == OFFICIAL_SIGNATURE:
                return found
        except InputError:
            log.debug("%s is not a taxonomy", beside)
    return named_taxonomy("official")
