#!/bin/bash
#SBATCH --job-name=we
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --mem=64G
#SBATCH --time=12:00:00
#SBATCH --output=we-%j.log

cd "$SLURM_SUBMIT_DIR" || exit
info=$PWD/master-$SLURM_JOB_ID.json

# The master runs no segments itself.
w_run --work-manager=zmq --n-workers=0 --zmq-mode=master --zmq-write-host-info="$info" --zmq-comm-mode=tcp &
until [ -s "$info" ]; do sleep 1; done

for node in $(scontrol show hostnames "$SLURM_JOB_NODELIST"); do
    srun --nodes=1 --ntasks=1 --nodelist="$node" ./node.sh "$info" "$SLURM_GPUS_ON_NODE" &
done
wait
