"""paraphrase-multilingual-MiniLM-L12-v2 under PyTorch, the encoder of `builtin:multilingual`."""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import torch
import transformers

from gistbench.embeddings.minilm import (
    HubModel,
    MiniLMEncoder,
    Network,
    TokenBatcher,
    VectorCache,
    pooled_vector,
)
from gistbench.files import cache_folder

MODEL = HubModel(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
)


class MultilingualNetwork:
    """The tokenizer and the model, on a GPU if there is one. It reads a text's first 128 tokens.

    It computes in float64. In float32, a batch's size, the number of threads and the device each
    move a vector by enough to change how it is rounded, and so could change a verdict.
    """

    def __init__(self, tokenizer_file: Path, model_folder: Path) -> None:
        if Network.threads:
            torch.set_num_threads(Network.threads)
        self._batcher = TokenBatcher(tokenizer_file)
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        transformers.utils.logging.disable_progress_bar()
        model = transformers.BertModel.from_pretrained(model_folder, use_safetensors=True)
        # The vocabulary is four fifths of the weights, and is only looked up. It stays as it is.
        self._vocabulary = model.get_input_embeddings()
        model.set_input_embeddings(torch.nn.Identity())
        self._model = model.to(self._device, torch.float64)

    def embed(self, texts: Sequence[str]) -> dict[str, bytes]:
        vectors: dict[str, bytes] = {}
        for batch in self._batcher.batches(texts):
            with torch.inference_mode():
                tokens = self._vocabulary(torch.tensor(list(batch.values())))
                output = self._model(inputs_embeds=tokens.to(self._device, torch.float64))
            states = output.last_hidden_state.cpu().numpy()
            vectors.update(zip(batch, map(pooled_vector, states), strict=True))
        return vectors


def load_multilingual() -> MiniLMEncoder:
    """The process's one encoder. Raises DownloadError if the model cannot be had."""
    return _encoder(cache_folder())


@lru_cache(maxsize=1)
def _encoder(folder: Path) -> MiniLMEncoder:
    return MiniLMEncoder(_network(), VectorCache(folder / MODEL.cache_name), multilingual=True)


@cache
def _network() -> MultilingualNetwork:
    names = ("tokenizer.json", "config.json", "model.safetensors")
    tokenizer_file, _config, _weights = map(MODEL.fetch, names)
    with MODEL.loading(tokenizer_file):
        return MultilingualNetwork(tokenizer_file, tokenizer_file.parent)
