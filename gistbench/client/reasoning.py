"""Tell a reply's answer from the reasoning that some servers leave in its content."""

import json
import re
from itertools import islice

_TAG = r"(?:\w+:)?(?:think(?:ing)?|thought|reasoning)"
_START = re.compile(
    rf"\s*(<{_TAG}>|\[THINK\]|◁think▷|(<\|start\|>assistant)?<\|channel\|>analysis|analysis[A-Z]"
    r"|<\|channel>thought)"
)
_END = re.compile(
    rf"</{_TAG}>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>|assistantfinal|<channel\|>"
)

_IN_STRING = r'(?:[^"\\\n]|\\.)*'
_STRING_OPENED = re.compile(rf'[\[,:]\s*"{_IN_STRING}\Z')
_STRING_CLOSES = re.compile(rf'{_IN_STRING}"\s*[,\]}}]')
_LOOK_AROUND = 2000
_MOST_QUOTED_MARKS = 100

_JSON_OPENS = re.compile(r'\{\s*"')
_LONGEST_PREAMBLE = 500

# A tag in any brackets, such as <scratchpad>, [PLAN] or <|begin_of_notes|>.
_ANY_TAG = re.compile(r'\s*([^\w\s"`{]{1,3})([^\W\d][\w:. -]{0,40})([^\w\s"`,]{1,3}?)(?![|>\]])')
_ANSWER_TAG = re.compile("answer|json|output|result|response|final|solution|item|interest", re.I)
_BEFORE_ANSWER = re.compile(r"\s*(?:[^\n\[{]{0,80}:\s*)?(?:```\w*\s*)?(?=[\[{\d])")
_STARTS_AS_JSON = re.compile(r'[\[{\s]*(?:["\d\]}]|\Z)')
_PROSE = re.compile(r"[^\W\d_]{2}")
_MORE_JSON = re.compile(r"[\s,]*[\[{]")


def final_answer(content: str) -> str:
    """What follows the reasoning, whose opening tag may be missing. Unended, it leaves nothing."""
    opened = _START.match(content)
    opens_as_json = content.lstrip().startswith(("[", "{", "```"))
    for end in islice(_END.finditer(content), _MOST_QUOTED_MARKS):
        if opened or not _inside_json_string(content, end, opens_as_json):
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
    if _PROSE.search(content, 0, _LONGEST_PREAMBLE) and len(content) > _LONGEST_PREAMBLE:
        is_prose = not _JSON_OPENS.search(content, 0, _LONGEST_PREAMBLE)
        return is_prose or final_answer(content) != content
    return final_answer(content) != content


def json_answer(text: str, *, truncated: bool) -> str:
    """The answer in a reply that should be JSON, whatever marks its reasoning, if anything does.

    A reply that was cut off has an answer only if the cut fell inside that answer. JSON with prose
    around it is then a draft, and nothing is left.
    """
    text = _after_tagged_block(text)
    return "" if truncated and text.strip() and not _is_only_json(text) else text


def _after_tagged_block(text: str) -> str:
    """What follows a block that opens the text, in a tag whose name is not known here."""
    if not (tag := _ANY_TAG.match(text)) or _ANSWER_TAG.search(tag[2]):
        return text
    name = re.escape(re.sub("^(begin|start)(_of)?_|_(begin|start)$", "", tag[2], flags=re.I))
    closing = rf"(?:/{name}|end(?:_of)?[_ ]{name}|{name}_end){re.escape(tag[3])}"
    end = re.compile(closing, re.IGNORECASE).search(text, tag.end())
    return text[end.end() :] if end and text[end.end() :].strip() else text


def _is_only_json(text: str) -> bool:
    """Whether the text is JSON, whole or not, after at most a short lead-in: "Here it is:"."""
    lead_in = _BEFORE_ANSWER.match(text)
    if not lead_in or not _STARTS_AS_JSON.match(text, lead_in.end()):
        return False
    try:
        end = json.JSONDecoder(strict=False).raw_decode(text, lead_in.end())[1]
    except json.JSONDecodeError as error:  # the cut, or a flaw that is for the reader to judge
        return not _PROSE.search(re.sub(r'"(?:[^"\\]|\\.)*"?', "", text[error.pos :]))
    except (ValueError, RecursionError):
        return False
    return bool(_MORE_JSON.match(text, end)) or not _PROSE.search(text, end)


def _inside_json_string(content: str, mark: re.Match[str], opens_as_json: bool) -> bool:
    """A mark that the answer merely quotes does not end any reasoning."""
    if not _STRING_OPENED.search(content, max(mark.start() - _LOOK_AROUND, 0), mark.start()):
        return False
    return opens_as_json or bool(
        _STRING_CLOSES.match(content, mark.end(), mark.end() + _LOOK_AROUND)
    )
