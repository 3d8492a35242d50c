"""Keep the default judge, which reads only English, from a log in another language."""

from collections import Counter

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from gistbench.data import Dataset
from gistbench.errors import InputError
from gistbench.judges.base import MINILM, MULTILINGUAL
from gistbench.sampling import draw_by_block

_ITEMS_READ = 200
_CHARACTERS_READ = 500
_SURELY_NOT = 0.001


def require_english(dataset: Dataset) -> None:
    """Refuse where most of a sample of the items are surely not in English."""
    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    items = dataset.objects_at(draw_by_block(dataset.object_hashes, _ITEMS_READ, "language"))
    ranked = [identifier.rank(item.text[:_CHARACTERS_READ]) for item in items]
    foreign = Counter(own[0][0] for own in ranked if dict(own)["en"] < _SURELY_NOT)
    if 2 * foreign.total() > len(items):
        [(language, _)] = foreign.most_common(1)
        raise InputError(
            f"Most items of {dataset.name} are not in English (the commonest language is "
            f"{language!r}), and the default judge, {MINILM}, reads only that. Give --judge "
            f"{MULTILINGUAL}, or a language model. If they are English, give --judge {MINILM}."
        )
