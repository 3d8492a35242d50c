"""Train a small model for lift with TRL's GRPO. It needs `pip install trl`.

python examples/train_grpo.py log.csv --model HuggingFaceTB/SmolLM2-135M-Instruct -o tuned
"""

import argparse

import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

import gistbench


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("log")
    parser.add_argument("--model", required=True, help="a Hugging Face id, or a folder")
    parser.add_argument("-o", "--output", required=True, help="the folder for the trained model")
    parser.add_argument("--judge", default="builtin:minilm")
    parser.add_argument("--max-history", type=int, default=40, help="rows in a prompt")
    parser.add_argument("--max-tokens", type=int, default=128, help="tokens in a completion")
    parser.add_argument("--steps", type=int, default=3)
    given = parser.parse_args()

    test = gistbench.TasteTest(given.log, judge=given.judge, max_history=given.max_history)
    has_gpu = torch.cuda.is_available()
    config = GRPOConfig(
        given.output,
        max_steps=given.steps,
        num_generations=4,
        per_device_train_batch_size=4,
        max_completion_length=given.max_tokens,
        logging_steps=1,
        use_cpu=not has_gpu,
        bf16=has_gpu,
    )
    examples = Dataset.from_list(test.examples("train"))
    trainer = GRPOTrainer(given.model, test.reward, args=config, train_dataset=examples)
    trainer.train()
    trainer.save_model()
    print(f"Check it with: gistbench run -m local:{given.output} --max-history {given.max_history}")


if __name__ == "__main__":
    main()
