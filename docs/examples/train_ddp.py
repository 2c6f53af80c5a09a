"""rankbind --torch train_ddp.py"""

import os

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

if __name__ == "__main__":
    on_gpu = torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu")
    dist.init_process_group("nccl" if on_gpu else "gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1).to(device))
    data = TensorDataset(torch.rand(32, 4))
    loader = DataLoader(
        data, 4, sampler=DistributedSampler(data), num_workers=1, persistent_workers=True
    )
    for (batch,) in loader:
        model(batch.to(device)).sum().backward()

    total = torch.tensor(dist.get_rank() + 1, device=device)
    dist.all_reduce(total)
    print(f"rank {dist.get_rank()} of {dist.get_world_size()}: sum {total.item()}")
    dist.destroy_process_group()
