"""Estimate pi on every worker.

berth launch --for dask -- python pi.py
"""

from __future__ import annotations

import os
import random
from collections import Counter

from distributed import Client

DARTS = 200_000


def throw(seed: int) -> tuple[str, int]:
    """Return where the darts were thrown, and how many hit the circle."""
    uniform = random.Random(seed).random
    hits = sum(uniform() ** 2 + uniform() ** 2 < 1 for _ in range(DARTS))
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES") or "none"
    return f"{os.environ['BERTH_NODE']} GPU {gpu}", hits


def main() -> None:
    with Client() as client:
        threads = sum(client.nthreads().values())
        results = client.gather(client.map(throw, range(8 * threads)))
    for place, tasks in sorted(Counter(place for place, _ in results).items()):
        print(f"{place}: {tasks} tasks")
    print(f"pi is about {4 * sum(h for _, h in results) / len(results) / DARTS:.2f}")


if __name__ == "__main__":
    main()
