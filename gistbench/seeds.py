"""Digests and random streams that are the same in every process and on every machine."""

import hashlib
import json
import random


def digest(*parts: object) -> str:
    """The SHA-256, in hex, of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def seeded(*parts: object) -> random.Random:
    """A random stream that depends on `parts` alone."""
    return random.Random(int(digest(*parts), 16))
