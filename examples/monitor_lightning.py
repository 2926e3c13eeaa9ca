"""The monitor in Lightning, with minibatches and clipping. It logs to Lightning's logger."""

import lightning
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

import beoskit as bk

torch.manual_seed(0)
x = torch.randn(256, 10)
loader = DataLoader(TensorDataset(x, x[:, :1].sin()), batch_size=32, shuffle=True)


class Regression(lightning.LightningModule):
    """A small network, with a monitor that starts once Lightning has made the optimizer."""

    def __init__(self) -> None:
        super().__init__()
        self.net = nn.Sequential(nn.Linear(10, 32), nn.Tanh(), nn.Linear(32, 1))

    def training_step(self, batch: list[Tensor]) -> Tensor:
        """Return the loss."""
        return nn.functional.mse_loss(self.net(batch[0]), batch[1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """Return the optimizer."""
        return torch.optim.Adam(self.parameters(), lr=0.01)

    def on_train_start(self) -> None:
        """Measure step 0."""
        self.monitor = bk.SharpnessMonitor(
            self.net, loader, loss="mse", optimizer=self.optimizers()
        )

    def on_train_batch_end(self, *_: object) -> None:
        """Count an update, and log a new measurement."""
        if self.monitor.step() is not None:
            self.logger.log_metrics(self.monitor.latest, self.global_step)


module = Regression()
lightning.Trainer(max_steps=100, gradient_clip_val=0.1, enable_checkpointing=False).fit(
    module, loader
)
print(module.monitor.history)
