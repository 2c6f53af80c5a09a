"""rankbind --torch train_accelerate.py"""

import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader

if __name__ == "__main__":
    # Without a GPU and without cpu=True, Accelerate runs each rank alone.
    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    loader = DataLoader(torch.rand(32, 4), 4, num_workers=1, persistent_workers=True)
    model, loader = accelerator.prepare(torch.nn.Linear(4, 1), loader)
    for batch in loader:
        accelerator.backward(model(batch).sum())

    rank = accelerator.process_index
    total = accelerator.reduce(torch.tensor(rank + 1, device=accelerator.device), "sum")
    print(f"rank {rank} of {accelerator.num_processes}: sum {total.item()}")
    accelerator.end_training()
