"""Where a model was asked. A name alone never identifies a model: its place does too.

A place is a text that can be stored and shown. It is the URLs of an endpoint's replicas, parted by
spaces, or it names a Python caller's client. Places that share a replica are one endpoint.
"""

CLIENT_PREFIX = "client:"


def replicas_of(place: str | None) -> set[str]:
    """Each replica, without its `?api-version`, which picks no model."""
    return {url.partition("?")[0] for url in (place or "").split()}


def urls_of(place: str | None) -> list[str]:
    """What `--base-url` would be. A client has none."""
    return [] if not place or place.startswith(CLIENT_PREFIX) else place.split()
