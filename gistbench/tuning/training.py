"""LoRA training with transformers' own trainer, under a causal or a segment mask."""

import logging
import shutil
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from jinja2 import TemplateError
from peft.utils import TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING

from gistbench.client.calls import Messages
from gistbench.client.dialect import folded
from gistbench.errors import GistbenchError, InputError
from gistbench.files import check_writable
from gistbench.files.writing import PRIVATE_FILE, PRIVATE_FOLDER
from gistbench.local.chats import ChatEncoder
from gistbench.local.checkpoint import RECORD, Checkpoint, read_record, write_record
from gistbench.local.model import LocalModel
from gistbench.local.segments import Batch, Tokens
from gistbench.seeds import digest
from gistbench.text import listing, plural

log = logging.getLogger(__name__)

SAVE_SECONDS = 60.0
PROGRESS_SECONDS = 10.0

_CHECKPOINTS = "checkpoints"
_NO_LOSS = -100
_LORA_DROPOUT = 0.05
_WARMUP_SHARE = 0.05
# A batch with more tokens than this is taken one example at a time, to the same effect. On a CPU
# that is also faster, since nothing is padded.
_PASS_TOKENS_ON_GPU, _PASS_TOKENS_ON_CPU = 4096, 256


@dataclass(frozen=True)
class Recipe:
    """The options of `train` that shape the adapter."""

    attention: str
    epochs: int
    learning_rate: float
    batch_size: int
    rank: int
    seed: int


def train(base: Checkpoint, chats: Sequence[Messages], recipe: Recipe, folder: Path) -> None:
    """Write an adapter into `folder`, going on from its last checkpoint if it has one."""
    if base.base:
        raise InputError(f"{base.name} is an adapter. Give its base, {base.base.name}, as --base.")
    record = {**asdict(recipe), "base": base.identity, "examples": digest(chats)[:16]}
    if _is_finished(folder, record):
        log.info("%s is already trained on these examples.", folder)
        return
    model = LocalModel(base, recipe.attention, training=True)
    examples = _encode(model, chats)
    tokens = sum(len(example.ids) for example in examples)
    log.info(
        "Training on %s (%s, %s of them answers) under the %s mask, on %s.",
        plural(len(examples), "example"),
        plural(tokens, "token"),
        f"{sum(example.answer_length for example in examples):,}",
        recipe.attention,
        model.network.device.type.upper(),
    )
    folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)  # a model can repeat its examples
    write_record(folder, record)
    (folder / _CHECKPOINTS).mkdir(PRIVATE_FOLDER, exist_ok=True)
    trainer = _trainer(model, base, examples, recipe, folder / _CHECKPOINTS)
    trainer.add_callback(_Supervisor(record))
    if last := _last_checkpoint(folder):
        log.info("Going on from %s.", last)
    try:
        trainer.train(resume_from_checkpoint=last and str(last))
    except torch.OutOfMemoryError:
        raise GistbenchError(
            f"{base.name} ran out of memory. Export shorter examples with a lower --chunk-size, or "
            "train a smaller model."
        ) from None
    _publish(trainer.model, folder)
    losses = [round(step["loss"], 4) for step in trainer.state.log_history if "loss" in step]
    precision = str(model.network.dtype).removeprefix("torch.")
    outcome = {"precision": precision, "tokens": tokens * recipe.epochs, "losses": losses}
    write_record(folder, record | outcome)
    shutil.rmtree(folder / _CHECKPOINTS)


def _is_finished(folder: Path, record: dict[str, object]) -> bool:
    """Refuses a folder that holds anything but this same training."""
    check_writable(folder / RECORD)
    if not (earlier := read_record(folder)):
        if folder.is_dir() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty. Give -o a new folder for the adapter.")
        return False
    if changed := [name.replace("_", "-") for name in record if earlier.get(name) != record[name]]:
        raise InputError(
            f"{folder} holds a training that differs in {listing(changed)}. Give the same options "
            "to go on with it, or -o a new folder."
        )
    return "losses" in earlier and any(folder.glob("*.safetensors"))


def _encode(model: LocalModel, chats: Sequence[Messages]) -> list[Tokens]:
    """The chats that fit. None is cut, since that would lose its answer or the evidence for it."""
    encoder = ChatEncoder(model.tokenizer, end_ids=model.end_ids)

    def encoded(chat: Messages) -> Tokens:
        try:
            return encoder.example(chat, segmented=model.is_segmented)
        except TemplateError:  # as in `run`, where a template takes no system message
            return encoder.example(folded(chat), segmented=model.is_segmented)

    try:
        examples = [encoded(chat) for chat in chats]
    except TemplateError as error:
        raise InputError(
            f"The chat template of {model.name} cannot take an example: {error}. Change the "
            "examples to suit it, or train another model."
        ) from None
    fitting = [example for example in examples if len(example.ids) <= model.context]
    advice = "Export shorter ones with a lower --chunk-size."
    if not fitting:
        raise InputError(f"No example fits the context of {model.context:,} tokens. {advice}")
    if too_long := len(examples) - len(fitting):
        count, context = plural(too_long, "example"), f"{model.context:,}"
        log.warning("Leaving out %s longer than the context of %s. %s", count, context, advice)
    return fitting


def training_inputs(examples: Sequence[Tokens], network: Any) -> dict[str, Any]:
    """The arguments of `forward` for a loss on the answers alone.

    Under the segment mask a prompt's token sees the one that follows it, so a loss there would
    teach nothing but copying. The answers end together, and only their logits are computed.
    """
    batch = Batch.of(examples)
    kept = max(example.answer_length for example in examples) + 1
    labels = batch.ids[:, -kept:].clone()
    for row, example in zip(labels, examples, strict=True):
        row[: kept - example.answer_length] = _NO_LOSS
    # Given a count, the model takes a slice, for which PyTorch copies the output layer per row.
    positions = torch.arange(batch.ids.shape[1])[-kept:]
    inputs = batch.model_inputs(network)
    return {**inputs, "labels": labels, "logits_to_keep": positions, "use_cache": False}


def _trainer(
    model: LocalModel, base: Checkpoint, examples: list[Tokens], recipe: Recipe, checkpoints: Path
) -> Any:
    transformers.set_seed(recipe.seed)
    on_gpu = model.network.device.type != "cpu"
    batch_tokens = max(len(example.ids) for example in examples) * recipe.batch_size
    is_short = batch_tokens <= (_PASS_TOKENS_ON_GPU if on_gpu else _PASS_TOKENS_ON_CPU)
    arguments = transformers.TrainingArguments(
        output_dir=str(checkpoints),
        num_train_epochs=recipe.epochs,
        learning_rate=recipe.learning_rate,
        warmup_steps=_WARMUP_SHARE,
        per_device_train_batch_size=recipe.batch_size if is_short else 1,
        gradient_accumulation_steps=1 if is_short else recipe.batch_size,
        activation_checkpointing=on_gpu and not is_short,
        seed=recipe.seed,
        logging_steps=1,
        save_strategy="no",  # `_Supervisor` asks for checkpoints, by the clock
        save_total_limit=2,
        report_to="none",
        disable_tqdm=True,
        remove_unused_columns=False,
        dataloader_pin_memory=False,
    )
    trainer = transformers.Trainer(
        model=_with_lora(model.network, base, recipe.rank),
        args=arguments,
        train_dataset=examples,
        data_collator=partial(training_inputs, network=model.network),
    )
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer


def _with_lora(network: Any, base: Checkpoint, rank: int) -> Any:
    """LoRA on peft's own targets for the architecture, which are mostly queries and values."""
    is_known = network.config.model_type in TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING
    config = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=rank,
        lora_alpha=2 * rank,
        lora_dropout=_LORA_DROPOUT,
        target_modules=None if is_known else _plain_targets(network),
    )
    tuned = peft.get_peft_model(network, config, revision=base.revision)
    config.base_model_name_or_path = base.name  # in place of a path in the hub's cache
    return tuned


def _plain_targets(network: Any) -> list[str] | str:
    linear = (name for name, part in network.named_modules() if isinstance(part, torch.nn.Linear))
    return [name for name in linear if name.endswith((".q_proj", ".v_proj"))] or "all-linear"


def _last_checkpoint(folder: Path) -> Path | None:
    """The newest whole checkpoint. Its record is written last, so a kill leaves none in a part."""
    whole = [record.parent for record in folder.glob(f"{_CHECKPOINTS}/checkpoint-*/{RECORD}")]
    return max(whole, key=lambda path: int(path.name.rpartition("-")[2]), default=None)


def _publish(tuned: Any, folder: Path) -> None:
    """Put the adapter in `folder`, the weights last, so that a part never seems whole."""
    scratch = folder / _CHECKPOINTS / "final"
    tuned.save_pretrained(scratch, save_embedding_layers=False)
    for name in ("adapter_config.json", "adapter_model.safetensors"):
        (scratch / name).chmod(PRIVATE_FILE)
        (scratch / name).replace(folder / name)


class _Supervisor(transformers.TrainerCallback):  # type: ignore[misc]
    """Reports progress and asks for checkpoints, each of which is an adapter with its mask."""

    def __init__(self, record: dict[str, object]) -> None:
        self._record = record
        self._began = self._saved = self._reported = time.monotonic()
        self._losses: list[float] = []
        self._steps = 0

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._steps += 1
        control.should_save = time.monotonic() - self._saved >= SAVE_SECONDS

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        write_record(Path(args.output_dir, f"checkpoint-{state.global_step}"), self._record)
        self._saved = time.monotonic()

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" not in logs:
            return
        self._losses.append(logs["loss"])
        now, steps_left = time.monotonic(), state.max_steps - state.global_step
        if now - self._reported >= PROGRESS_SECONDS or not steps_left:
            loss = sum(self._losses) / len(self._losses)
            left = timedelta(seconds=round((now - self._began) / self._steps * steps_left))
            log.info(
                "Step %d/%d, loss %.3f, %s left", state.global_step, state.max_steps, loss, left
            )
            self._reported, self._losses = now, []
