"""Instants as the store writes them, which sort as text."""

import time
from datetime import datetime, timezone


def stored_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="microseconds")


def stored_now() -> str:
    return stored_time(time.time())
