#!/bin/bash
# Runs on each TPU worker: start | report | stop. The job is detached from ssh, and every verb
# is safe to repeat, because gcloud runs a command again when its connection drops.
set -u
attempt=$(cd "$(dirname "$0")/../.." && pwd)
base=$(dirname "$attempt")

# The job holds this lock for as long as it lives. Unlike a process id, it cannot go stale.
running() { ! flock -n "$attempt/alive" true; }

install_and_run() (
  set -e
  exec 8>"$base/lock"
  if ! flock -n 8; then
    echo "Another job from this launcher is still running on this TPU; see $base/*/log."
    exit 2
  fi
  . "$attempt/secrets"
  rm "$attempt/secrets"
  # TPU images may carry a Python older than 3.11; uv fetches a newer one.
  uv=$base/tools/bin/uv
  [ -x "$uv" ] || python3 -m pip install --quiet --upgrade --target "$base/tools" uv
  cd "$attempt/source"
  "$uv" venv --quiet --python 3.12 "$attempt/venv"
  "$uv" pip install --quiet --python "$attempt/venv/bin/python" -c constraints.txt ".[tpu,gcs]"
  cd
  SEMICOT_DISTRIBUTED=1 exec bash "$attempt/job.sh" "$attempt/venv/bin/python"
)

case $1 in
  start)
    mkdir "$attempt/started" 2>/dev/null || exit 0
    # The lock is taken before forking, so that no report can find the job neither running nor ended.
    exec 9>"$attempt/alive"
    flock 9
    setsid bash "$0" run </dev/null >>"$attempt/log" 2>&1 &
    echo $! >"$attempt/group"
    ;;
  run)
    trap : TERM # Outlive the job, to record its status.
    install_and_run
    status=$?
    rm -f "$attempt/secrets"
    echo "$status" >"$attempt/status"
    ;;
  report)
    if running; then state=running; else state=$(cat "$attempt/status" 2>/dev/null); fi
    touch "$attempt/log" "$attempt/shown"
    shown=$(cat "$attempt/shown")
    lines=$(wc -l <"$attempt/log")
    head -n "$lines" "$attempt/log" | tail -n "+$((${shown:-0} + 1))" | sed 's/^/semicot-log /'
    echo "$lines" >"$attempt/shown"
    echo "semicot-state ${state:-vanished}"
    ;;
  stop)
    running || exit 0
    group=$(cat "$attempt/group")
    kill -TERM -- "-$group"
    flock -w 120 "$attempt/alive" true || kill -KILL -- "-$group"
    ;;
esac
