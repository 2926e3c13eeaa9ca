"""The monitor in Hugging Face's Trainer, on a tiny language model. It logs with the Trainer."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments

import beoskit as bk

torch.manual_seed(0)
tokens = (torch.randint(32, (256, 1)) + torch.arange(16)) % 32
model = GPT2LMHeadModel(GPT2Config(vocab_size=32, n_embd=32, n_layer=1, n_head=2, use_cache=False))
batches = [
    {"input_ids": ids, "labels": ids} for ids in tokens[:32].split(8)
]  # of the training size


class Edge(TrainerCallback):
    """Starts the monitor once the Trainer has made its optimizer."""

    def on_train_begin(self, *_: object, optimizer: torch.optim.Optimizer, **__: object) -> None:
        """Measure step 0."""
        self.monitor = bk.SharpnessMonitor(bk.Objective(model, batches), optimizer=optimizer)

    def on_step_end(self, *_: object, **__: object) -> None:
        """Count an update, and log a new measurement."""
        if self.monitor.step() is not None:
            trainer.log({f"edge/{name}": value for name, value in self.monitor.latest.items()})


settings = TrainingArguments(
    "runs", max_steps=100, learning_rate=0.01, save_strategy="no", use_cpu=True
)
rows, edge = [{"input_ids": ids, "labels": ids} for ids in tokens], Edge()
trainer = Trainer(model, settings, train_dataset=rows, callbacks=[edge])
trainer.train()
print(edge.monitor.history, f"\nThe monitor took {edge.monitor.time_share:.0%} of the time.")
