"""Fit a line with Lightning.

berth launch --for torch -- python with_lightning.py
"""

import os

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset


class Line(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(1, 1, bias=False)

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        x, y = batch
        return torch.nn.functional.mse_loss(self.layer(x), y)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.5)


def main() -> None:
    trainer = lightning.Trainer(
        strategy="ddp",
        devices=int(os.environ["LOCAL_WORLD_SIZE"]),
        num_nodes=int(os.environ["GROUP_WORLD_SIZE"]),
        max_epochs=10,
        barebones=True,
    )
    x, model = torch.linspace(-1, 1, 256)[:, None], Line()
    trainer.fit(model, DataLoader(TensorDataset(x, 3 * x), batch_size=16))
    slope = model.layer.weight.item()
    print(f"rank {trainer.global_rank} of {trainer.world_size}: slope {slope:.2f}")


if __name__ == "__main__":
    main()
