"""Gather a number from every process.

berth launch --for jax -- python allgather.py
"""

import jax
from jax.experimental.multihost_utils import process_allgather


def main() -> None:
    jax.distributed.initialize()
    index = jax.process_index()
    total = process_allgather(jax.numpy.array(index)).sum()
    print(f"process {index} of {jax.process_count()}: the sum is {total}")


if __name__ == "__main__":
    main()
