"""Loaded by each Dask worker, to tell berth when it has joined the scheduler."""

from __future__ import annotations

import asyncio
import contextlib
import os
from pathlib import Path
from typing import Any

CPUS = os.sched_getaffinity(0)
tasks: list[asyncio.Future[None]] = []  # the event loop would not keep them alive


async def announce(worker: Any) -> None:
    while getattr(worker.status, "name", worker.status) not in ("running", "paused"):
        await asyncio.sleep(0.02)
    # dask-cuda has moved to all the cores near the GPU, which other workers share.
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(OSError):
            os.sched_setaffinity(int(thread), CPUS)
    Path(os.environ["BERTH_SCRATCH"], "joined").touch()


def dask_setup(worker: Any) -> None:
    tasks.append(asyncio.ensure_future(announce(worker)))
