"""Fit a line with DistributedDataParallel. It runs alike under torchrun and under

berth launch --for torch -- python ddp.py
"""

import os

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def main() -> None:
    on_gpu = torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu")
    dist.init_process_group("nccl" if on_gpu else "gloo")
    torch.manual_seed(dist.get_rank())  # each rank has data of its own
    x = torch.randn(256, 4, device=device)
    y = x @ torch.tensor([[1.0], [2.0], [3.0], [4.0]], device=device)

    model = DistributedDataParallel(torch.nn.Linear(4, 1).to(device))
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    losses = []
    for _ in range(40):
        optimiser.zero_grad()
        loss = (model(x) - y).square().mean()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())

    total = sum(p.sum().item() for p in model.parameters())
    print(
        f"rank {dist.get_rank()} of {dist.get_world_size()}: "
        f"loss {losses[0]:.3f} -> {losses[-1]:.3f}, weights sum to {total:.6f}"
    )
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
