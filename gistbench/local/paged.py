"""Generate with transformers' continuous batching, which has a paged cache and CUDA graphs."""

import threading
from collections import deque

import torch
import transformers

from gistbench.errors import GistbenchError
from gistbench.local.decoding import Completion, Decoding, Job
from gistbench.local.model import LocalModel
from gistbench.local.segments import FULL_LAYER, layer_types

_POLL_SECONDS = 0.02


def suits_paging(model: LocalModel, decoding: Decoding) -> bool:
    """It has no segment mask, penalty or seed for a prompt, and needs flash attention."""
    network = model.network
    is_plain = decoding == Decoding() and not model.is_segmented
    return is_plain and layer_types(network) == {FULL_LAYER} and _has_flash_attention(model)


def _has_flash_attention(model: LocalModel) -> bool:
    network, utils = model.network, transformers.utils
    is_installed = utils.is_flash_attn_3_available() or utils.is_flash_attn_2_available()
    is_on_one_gpu = len({weights.device for weights in network.parameters()}) == 1
    is_half = network.dtype in (torch.float16, torch.bfloat16)
    return bool(is_installed and is_on_one_gpu and is_half and network._supports_flash_attn)


class PagedBatcher:
    def __init__(self, model: LocalModel) -> None:
        self._model = model

    def serve(self, waiting: deque[Job], stop: threading.Event) -> None:
        """Until no job is left or `stop` is set. Another thread may add to `waiting` meanwhile."""
        model, running = self._model, dict[str, Job]()
        greedy = transformers.GenerationConfig(do_sample=False, eos_token_id=model.end_ids)
        with model.network.continuous_batching_context_manager(greedy) as manager:
            while (waiting or running) and not stop.is_set():
                while waiting:
                    prompt = (job := waiting.popleft()).prompt
                    running[manager.add_request(prompt.tokens.ids, max_new_tokens=prompt.cap)] = job
                result = manager.get_result(timeout=_POLL_SECONDS)
                if result.error if result else not manager.is_running():
                    cause = result.error if result else "see transformers' log"
                    raise GistbenchError(f"{model.name} stopped generating: {cause}.")
                if result:
                    ids = result.generated_tokens
                    running.pop(result.request_id).finish(
                        Completion(ids, ids[-1] not in model.end_ids)
                    )
            for request_id in running:
                manager.cancel_request(request_id)
