#!/bin/bash
#SBATCH --job-name=pack
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --time=01:00:00

for seed in 1 2 3 4 5 6 7 8; do
    srun --nodes=1 --ntasks=1 --gres=gpu:1 --exact ./simulate "$seed" >"run-$seed.log" &
done
wait
