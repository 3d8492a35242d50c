"""What a run has left to ask, given what earlier runs stored."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from gistbench.client.engine import EngineSettings
from gistbench.run.plan import Plan
from gistbench.run.shards import Shard
from gistbench.store.boards import board_id_of
from gistbench.store.database import Database
from gistbench.store.results import settled_users
from gistbench.store.runs import unfinished_fresh_since

log = logging.getLogger(__name__)


def pending_work(
    db: Database | None, plan: Plan, user_ids: Sequence[str], *, since: float
) -> dict[str, list[str]]:
    """For each user with anything left to ask, the labels of the entries concerned.

    Only the runs that started `since` that time count.
    """
    board_id = board_id_of(db, plan.board) if db else None
    settled = {
        label: settled_users(db, board_id, label, since) if db and board_id else {}
        for label in plan.labels
    }
    pending = {
        user: [
            label for label, users in settled.items() if users.get(user) != plan.fingerprint(user)
        ]
        for user in user_ids
    }
    return {user: labels for user, labels in pending.items() if labels}


def resuming_fresh(
    db: Database | None, plan: Plan, settings: EngineSettings, shard: Shard | None = None
) -> EngineSettings:
    """Let a fresh run go on where the same one stopped, so that it too pays for no call twice."""
    board_id = board_id_of(db, plan.board) if db else None
    if not db or not board_id:
        return settings
    since = unfinished_fresh_since(db, board_id, plan.labels, list(shard) if shard else None)
    if not since:
        return settings
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(since))
    if settings.fresh:
        log.info("Going on with the --fresh run of %s, which did not end.", when)
        return replace(settings, fresh_since=since)
    log.warning(
        "The --fresh run of %s did not end, so old and new replies may be mixed. Give --fresh to "
        "finish it.",
        when,
    )
    return settings
