"""Put an actor on every GPU.

berth launch --for ray -- python actors.py
"""

import os

import ray


class Holder:
    def where(self) -> str:
        return f"{os.environ['BERTH_NODE']} GPU {os.environ['CUDA_VISIBLE_DEVICES']}"


def main() -> None:
    ray.init()
    gpus = int(ray.cluster_resources().get("GPU", 0))
    print(f"{len(ray.nodes())} nodes, {gpus} GPUs")
    actor = ray.remote(num_gpus=1, num_cpus=0)(Holder)
    holders = [actor.remote() for _ in range(gpus)]  # type: ignore[attr-defined]
    print(*sorted(ray.get([h.where.remote() for h in holders])), sep="\n")


if __name__ == "__main__":
    main()
