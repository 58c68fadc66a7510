#!/usr/bin/env bash
# A job array in which each task takes its share of a batch. Arguments are those of `streamvit batch`:
#
#     sbatch --array=1-20 scripts/slurm_array.sh MODEL INPUT... -o DIR
#
#SBATCH --job-name=streamvit
#SBATCH --cpus-per-task=1
#SBATCH --mem=1G
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@60
set -u

share="$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN + 1))/$SLURM_ARRAY_TASK_COUNT"
streamvit batch "$@" --share "$share" --threads "${SLURM_CPUS_PER_TASK:-1}" &
batch=$!

# SIGUSR1 warns of the time limit: save, and go back into the queue. After pre-emption or the loss of a
# node, SLURM requeues the task itself.
out_of_time() {
    kill -USR1 "$batch"
    wait "$batch" || scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
    exit
}
trap out_of_time USR1
trap 'kill "$batch"; wait "$batch"; exit' TERM
wait "$batch"
