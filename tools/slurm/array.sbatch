#!/usr/bin/env bash
# One run for each index of the array, which is its seed. Each is requeued until it is finished:
#     sbatch [--array=0-9 ...] tools/slurm/array.sbatch [overrides]
#SBATCH --job-name=pipeline
#SBATCH --array=0-2
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=2
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# Hydra wants the overrides side by side. The seed goes first among them, so that one of yours beats it.
flags=()
while (($#)) && [[ $1 == -* || $1 != *=* ]]; do flags+=("$1"); shift; done
set -- "${flags[@]}" "seed=$SLURM_ARRAY_TASK_ID" "$@"

# On the PATH, or else where tools/run installs it.
pipeline=$(command -v pipeline || echo "$PWD/.venv/bin/pipeline")
job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}

# This shell outlives the save, and has srun pass on a signal that was sent to it alone.
trap 'kill -USR1 $! 2>/dev/null' TERM USR1 USR2
# Nothing may cut a save short: not another task's exit, nor srun, which answers this shell's SIGTERM with SIGKILL.
setsid srun --kill-on-bad-exit=0 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" "$pipeline" train "$@" &
step=$!
while kill -0 "$step" 2>/dev/null; do wait "$step"; done  # a trap ends a wait early
wait "$step"
status=$?

# Saved on a warning signal. A job that is no longer RUNNING was cancelled, or Slurm is requeueing it already.
if ((status > 128)) && [[ $(kill -l "$status") =~ ^(USR1|USR2|TERM)$ && $(squeue -h -j "$job" -o %T) == RUNNING ]]; then
    scontrol requeue "$job"
fi
exit "$status"
