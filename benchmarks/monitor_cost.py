"""How much the monitor slows a tiny run of Hugging Face's Trainer, at its default stride."""

import tempfile
import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_callback import PrinterCallback

import beoskit as bk

STEPS, ROUNDS = 200, 2
TOKENS = (torch.arange(256)[:, None] * 7 + torch.arange(16)) % 32


class Edge(TrainerCallback):
    def __init__(self, options):
        self.options = options

    def on_train_begin(self, *_, model, optimizer, **__):
        batches = [{"input_ids": ids, "labels": ids} for ids in TOKENS[:32].split(8)]
        objective = bk.Objective(model, batches)
        self.monitor = bk.SharpnessMonitor(objective, optimizer=optimizer, **self.options)

    def on_step_end(self, *_, **__):
        self.monitor.step()


def seconds(*callbacks):
    torch.manual_seed(0)
    sizes = {"vocab_size": 32, "n_embd": 32, "n_layer": 2, "n_head": 2, "use_cache": False}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    with tempfile.TemporaryDirectory() as folder:
        options = {"save_strategy": "no", "use_cpu": True, "disable_tqdm": True}
        settings = TrainingArguments(folder, max_steps=STEPS, learning_rate=0.01, **options)
        rows = [{"input_ids": ids, "labels": ids} for ids in TOKENS]
        trainer = Trainer(model, settings, train_dataset=rows, callbacks=list(callbacks))
        trainer.remove_callback(PrinterCallback)
        start = time.perf_counter()
        trainer.train()
        return time.perf_counter() - start


def main():
    print("| `statistic` | The run's time, over that without a monitor |\n|---|---|")
    plain = min(seconds() for _ in range(ROUNDS))
    for statistic in ("auto", "batch"):
        options = {"statistic": statistic, "train_batch_size": 8}
        print(f"| {statistic} | {min(seconds(Edge(options)) for _ in range(ROUNDS)) / plain:.1f} |")


if __name__ == "__main__":
    main()
