#!/usr/bin/env bash
# What procps makes of /proc.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/harness.bash"

check "a process's life" <<'EOF'
await() { until [[ $(ps -o "$1=" -p "$child") == $2 ]]; do sleep 0.01; done; }

nice -n 19 sleep 12345 &
child=$!
await args "sleep 12345"
await state S
ps -o comm=,ni=,nlwp=,args= -p "$child" | xargs
[[ $(ps -o ppid=,uid= -p "$child" | xargs) == "$$ $UID" ]] && echo "ours"
[[ $(pgrep -P $$ -xf "sleep 12345") == "$child" ]] && echo "pgrep finds it"
ps aux | awk -v pid="$child" '$2 == pid { print $11, $12, ($5 > 0) }'
kill -STOP "$child"
await state T
kill -CONT "$child"
await state S
kill "$child"
wait "$child" || ps -p "$child" -o pid= || echo gone
free -b | awk '$1 == "Mem:" { print "memory", ($2 > 0 && $4 <= $2) }'
--- prints
sleep 19 1 sleep 12345
ours
pgrep finds it
sleep 12345 1
gone
memory 1
EOF
