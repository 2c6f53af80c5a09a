"""rankbind --torch train_lightning.py"""

import os

import lightning
import torch
from torch.utils.data import DataLoader


class Model(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch: torch.Tensor) -> torch.Tensor:
        return self.layer(batch).sum()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def on_train_end(self) -> None:
        rank = self.global_rank
        total = self.trainer.strategy.reduce(
            torch.tensor(rank + 1).to(self.device), reduce_op="sum"
        )
        print(f"rank {rank} of {self.trainer.world_size}: sum {total.item()}")


if __name__ == "__main__":
    trainer = lightning.Trainer(
        strategy="ddp",
        devices=int(os.environ.get("LOCAL_WORLD_SIZE", 2)),
        num_nodes=int(os.environ.get("GROUP_WORLD_SIZE", 1)),
        max_epochs=1,
        barebones=True,
    )
    trainer.fit(Model(), DataLoader(torch.rand(32, 4), 4, num_workers=1, persistent_workers=True))
