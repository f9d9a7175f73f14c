#!/bin/bash
# Runs the client and the scheduler as a job, which queues itself again when its time runs out.
# From a shell in which the Python environment is active:
#
#     sbatch deploy/slurm.sbatch deploy/slurm.py --interface ib0 -- run model.yaml STORE ...
#
#SBATCH --job-name=gillespie-dask
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append

# Worker jobs would inherit these, and with them this job's limits.
unset SLURM_MEM_PER_NODE SLURM_MEM_PER_CPU SLURM_CPUS_PER_TASK SLURM_TRES_PER_TASK

python "$@" &
client=$!
trap 'kill "$client"; wait "$client"; scontrol requeue "$SLURM_JOB_ID"' USR1
wait "$client"
