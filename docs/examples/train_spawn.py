"""python train_spawn.py"""

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

import rankbind


def train(rank: int, size: int) -> None:
    share = rankbind.bind_rank(local_rank=rank, local_size=size)
    on_gpu = torch.cuda.is_available()
    device = torch.device(f"cuda:{share.device}" if on_gpu else "cpu")
    dist.init_process_group(
        "nccl" if on_gpu else "gloo", "tcp://127.0.0.1:29500", rank=rank, world_size=size
    )
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1).to(device))
    loader = DataLoader(torch.rand(32, 4), 4, num_workers=1, persistent_workers=True)
    for batch in loader:
        model(batch.to(device)).sum().backward()

    total = torch.tensor(rank + 1, device=device)
    dist.all_reduce(total)
    print(f"rank {rank} of {dist.get_world_size()}: sum {total.item()}")
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.spawn(train, args=(2,), nprocs=2)
