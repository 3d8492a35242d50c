"""Cut away the reasoning that some servers leave in a reply's content."""

import re

_START = re.compile(
    r"\s*(<think(ing)?>|(<\|start\|>assistant)?<\|channel\|>analysis|analysis[A-Z])"
)
_END = re.compile(r"</think(?:ing)?>|<\|channel\|>final<\|message\|>|assistantfinal")

_IN_STRING = r'(?:[^"\\\n]|\\.)*'
_STRING_OPENED = re.compile(rf'[\[,:]\s*"{_IN_STRING}\Z')
_STRING_CLOSES = re.compile(rf'{_IN_STRING}"\s*[,\]}}]')
_LOOK_BACK = 2000

_JSON_OPENS = re.compile(r'\{\s*"')
_LONGEST_PREAMBLE = 500


def final_answer(content: str) -> str:
    """What follows the reasoning, whose opening tag may be missing. Unended, it leaves nothing."""
    opened = _START.match(content)
    for end in _END.finditer(content):
        if opened or not _inside_json_string(content, end):
            content = content[end.end() :]
            break
    else:
        return "" if opened else content
    return "" if _START.match(content) else content.removesuffix("<|return|>")


def opens_with_reasoning(content: str) -> bool:
    """Whether the content starts with reasoning: marked as such, or a long stretch of prose.

    Where the chat template holds the opening tag, reasoning that was cut short has no mark at all.
    """
    content = content.strip()
    if len(content) > _LONGEST_PREAMBLE and not _JSON_OPENS.search(content, 0, _LONGEST_PREAMBLE):
        return True
    return final_answer(content) != content


def _inside_json_string(content: str, mark: re.Match[str]) -> bool:
    """A mark that the answer merely quotes does not end any reasoning."""
    if not _STRING_OPENED.search(content, max(mark.start() - _LOOK_BACK, 0), mark.start()):
        return False
    opens_as_json = content.lstrip().startswith(("[", "{", "```"))
    return opens_as_json or bool(_STRING_CLOSES.match(content, mark.end()))
