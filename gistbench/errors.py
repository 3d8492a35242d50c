"""Expected failures. Each message names the cause and the fix, and each class has an exit code."""


class GistbenchError(Exception):
    """The work failed."""

    exit_code = 1


class InputError(GistbenchError, ValueError):
    """A file, option or argument cannot be used."""

    exit_code = 2


class MissingFileError(InputError, FileNotFoundError):
    """A path names nothing."""


class DownloadError(GistbenchError):
    """A dataset, model or official file could not be fetched."""


class EndpointError(GistbenchError):
    """An endpoint cannot serve this run at all: a bad key, an unknown model, an empty quota."""


class IncompleteError(GistbenchError):
    """The work stopped part-way with nothing lost, and the same command goes on from there."""

    exit_code = 3


class GateError(GistbenchError):
    """The work is done, but its result does not meet a gate that the user set."""

    exit_code = 4
