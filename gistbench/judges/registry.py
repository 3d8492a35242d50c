"""The judges that have a name of their own. Any other name is a language model's.

`run`, `cite`, `audit` and `--help` all read this table, so it imports nothing heavy.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from gistbench.errors import InputError
from gistbench.judges.base import LEXICAL, MINILM, MULTILINGUAL, Judge
from gistbench.records.board import NO_JUDGE, SELF_JUDGE, is_llm
from gistbench.text import listing, suggestion

if TYPE_CHECKING:
    from gistbench.client.calls import Chat
    from gistbench.judges.embedded import EmbeddedJudge

BUILT_IN_JUDGES = {
    MINILM: "minilm_judge",
    LEXICAL: "lexical_judge",
    MULTILINGUAL: "multilingual_judge",
}
"""The function of `judges.embedded` that loads each."""


def check_judge_name(name: str) -> None:
    if not name.strip() or not (is_llm(name) or name in (*BUILT_IN_JUDGES, SELF_JUDGE, NO_JUDGE)):
        raise InputError(
            f"There is no judge {name!r}.{suggestion(name, BUILT_IN_JUDGES)} Give a language "
            f"model's name, or one of {listing(BUILT_IN_JUDGES)}."
        )


def built_in_judge(name: str) -> "EmbeddedJudge":
    """Load a built-in judge, downloading its model on first use."""
    from gistbench.judges import embedded

    judge: EmbeddedJudge = getattr(embedded, BUILT_IN_JUDGES[name])()
    return judge


def make_judge(name: str, connect: Callable[[], "Chat"]) -> Judge:
    """The built-in judge of this name, or else the language model that `connect` gives."""
    from gistbench.judges.llm import LLMJudge

    check_judge_name(name)
    if name in BUILT_IN_JUDGES:
        return built_in_judge(name)
    return LLMJudge(connect())
