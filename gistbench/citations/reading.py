"""Read a RAG system's output: CiteEval's two formats, and ExpertQA."""

from typing import Any

from gistbench.citations.expertqa import is_expertqa, read_expertqa
from gistbench.citations.records import Passage, Response, Statement
from gistbench.citations.splitting import as_statement, split_answer
from gistbench.errors import InputError
from gistbench.files import Record, StrPath, cell_text, id_text, shown, tidy, whole_number
from gistbench.files.columns import Request, empty_file
from gistbench.files.tables import stream_tables

_SPLIT = "prediction_sentences_and_citations"
_REQUEST = Request(
    ["query", "passages"],
    ["id", "sample_idx", "pred", "prediction", _SPLIT],
    advice='Each record must be like {"id", "query", "passages": [{"text"}], "pred"}.',
)


def read_responses(path: StrPath) -> list[Response]:
    """Every response of a file. The first malformed record is refused, by its id."""
    if is_expertqa(path):
        return [response for response, _ in read_expertqa(path)]
    responses: dict[str, Response] = {}
    for record in stream_tables(path, _REQUEST):
        response = _response(record)
        if responses.setdefault(response.id, response) is not response:
            raise InputError(
                f"{record.place}: the id {shown(response.id)} is given twice. Give each response "
                "an id of its own, and each system a file of its own."
            )
    if not responses:
        raise empty_file(str(path))
    return list(responses.values())


def _response(record: Record) -> Response:
    values = {name: value for name, value in record.values.items() if value is not None}
    id_ = id_text(values.get("sample_idx", values.get("id")), "id", record.place)
    place = f"{record.place} (id {shown(id_)})"
    query = _text(values.get("query"), "query", place)
    listed = _list(values.get("passages"), "passages", place)
    passages = {n: _passage(passage, f"passage {n}", place) for n, passage in enumerate(listed, 1)}
    if _SPLIT in values:
        statements = [
            _statement(sentence, len(passages), f"{place}, sentence {n}")
            for n, sentence in enumerate(_list(values[_SPLIT], _SPLIT, place), 1)
        ]
    else:
        answer = _text(values.get("pred", values.get("prediction")), "pred", place)
        statements = split_answer(answer, len(passages))
    return Response(id_, query, passages, statements)


def _passage(value: Any, what: str, place: str) -> Passage:
    fields = value if isinstance(value, dict) else {"text": value}
    text = _text(fields.get("text"), f"the text of {what}", place)
    return Passage(text, tidy(cell_text(fields.get("title"))))


def _statement(value: Any, passages: int, place: str) -> Statement:
    if not isinstance(value, dict):
        raise _malformed(place, "it", value, 'an object with "sentence" and "citations"')
    listed = _list(value.get("citations"), "citations", place)
    citations = [n for cited in listed if (n := whole_number(cited)) is not None]
    if len(citations) < len(listed):
        raise _malformed(place, "citations", listed, "a list of passages' numbers, such as [1, 3]")
    return as_statement(_text(value.get("sentence"), "sentence", place), citations, passages)


def _text(value: Any, what: str, place: str) -> str:
    if not isinstance(value, str):
        raise _malformed(place, what, value, "text")
    return tidy(cell_text(value))


def _list(value: Any, what: str, place: str) -> list[Any]:
    if not isinstance(value, list):
        raise _malformed(place, what, value, "a JSON array")
    return value


def _malformed(place: str, what: str, value: Any, wanted: str) -> InputError:
    found = "missing" if value is None else shown(value)
    return InputError(f"{place}: {what} is {found}. It must be {wanted}.")
