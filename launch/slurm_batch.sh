#!/bin/bash
# The batch script that `python -m launch.slurm` submits.
set -u
bundle=$1 python=$2 max_restarts=$3

export PYTHONPATH="$bundle/source"
# The hosts join explicitly, whatever the submitting shell exported.
unset SEMICOT_DISTRIBUTED SEMICOT_COORDINATOR SEMICOT_NUM_PROCESSES SEMICOT_PROCESS_ID
task='exec bash "$@"'
if ((SLURM_JOB_NUM_NODES > 1)); then
  first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
  # Jobs that share a node get different ports, all below the ephemeral range.
  export SEMICOT_COORDINATOR="$first_node:$((20000 + SLURM_JOB_ID % 10000))"
  export SEMICOT_NUM_PROCESSES=$SLURM_JOB_NUM_NODES
  task='export SEMICOT_PROCESS_ID=$SLURM_PROCID; '$task
fi

warned=false
# scancel signals the tasks themselves, and spares this shell.
trap 'warned=true; signalled=true; scancel --signal=TERM "$SLURM_JOB_ID"' USR1
# On a cancellation or preemption, Slurm signals the tasks too, and decides whether to requeue.
trap 'warned=false; signalled=true' TERM

# srun runs in the background, because bash runs no trap while a command is in the foreground.
srun --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 --cpu-bind=none --kill-on-bad-exit=1 \
  ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} \
  bash -c "$task" task "$bundle/job.sh" "$python" &
step=$!
signalled=true
while $signalled; do
  signalled=false
  wait "$step"
  status=$?
done

# After the warning, a host that lost another may end with any status. Status 2 is a user's error.
if $warned && ((status != 0 && status != 2)); then
  if ((${SLURM_RESTART_COUNT:-0} < max_restarts)); then
    scontrol requeue "$SLURM_JOB_ID"
  else
    echo "Out of time after $max_restarts restarts. Submit the same command to resume." >&2
  fi
fi
exit "$status"
