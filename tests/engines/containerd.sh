#!/usr/bin/env bash
# Under containerd, driven by ctr. That has no update, which cri_cases.py covers.
# shellcheck disable=SC2016 # The container's shell expands these.
# shellcheck source=tests/engines/harness.sh
source "$(dirname "$0")/harness.sh"

runtime=(--runc-binary /usr/bin/cordon)

engine() { timeout -k 5 60 ctr "$@"; }

run() { engine run --rm "${runtime[@]}" "$@"; }

# start SCRIPT [OPTION...]: as `box`, and returns when the script has said that it is ready.
start() {
  engine run --detach "${runtime[@]}" --log-uri "file://$top/log" "${@:2}" "$image" box sh -c "$1"
  eventually mentions ready cat "$top/log"
}

in_box() { engine task exec --exec-id "$SRANDOM" box "$@"; }

status_is() { mentions "^box .* $1" engine task list; }

# ends_with STATUS
ends_with() {
  eventually status_is STOPPED
  engine task delete box 2>warning
  mentions "exit code $1\"" cat warning
}

remove_containers() {
  engine task list --quiet | xargs -r -n 1 timeout 60 ctr task delete --force 2>/dev/null || true
  engine container list --quiet | xargs -r timeout 60 ctr container delete
}

test_run() {
  is_sandboxed run "$image" box
  prints '1 /tmp value input' run --cwd /tmp --env NAME=value "$image" box \
    sh -c 'read -r line; echo $$ $PWD $NAME $line; echo error >&2' <<<input 2>errors
  prints error cat errors
}

test_run_on_a_terminal() { on_a_terminal ctr run --rm --tty "${runtime[@]}" "$image" box sh; }

# ctr exits with 1 for a command that cannot start, and passes on the runtime's words.
test_exit_codes() {
  exits 42 run "$image" box sh -c 'exit 42'
  exits 126 run "$image" box sh -c /etc/passwd
  exits 127 run "$image" box sh -c no-such-command
  exits 1 run "$image" refused /etc/passwd 2>errors
  mentions 'permission denied' cat errors
  exits 1 run "$image" missing no-such-command 2>errors
  mentions 'executable file not found in' cat errors
}

test_exec() {
  start "echo written >/tmp/file; $stubborn"
  is_sandboxed in_box
  prints $'written\nsleep' in_box cat /tmp/file /proc/1/comm
  exits 42 in_box sh -c 'exit 42'
  exits 1 in_box no-such-command 2>errors
  mentions 'executable file not found in' cat errors
}

test_exec_on_a_terminal() {
  start "$stubborn"
  on_a_terminal ctr task exec --tty --exec-id shell box sh
  status_is RUNNING
}

test_stop_and_logs() {
  start "$polite"
  engine task kill box
  ends_with 3
  prints $'ready\nleaving' cat "$top/log"
}

test_kill() {
  start "$stubborn"
  engine task kill box
  in_box true
  engine task kill --all --signal KILL box
  ends_with 137
}

test_pause() {
  start "$counter" --mount "type=bind,src=$PWD,dst=/work,options=rbind:rw"
  is_counting
  engine task pause box
  status_is PAUSED
  is_not_counting
  engine task resume box
  is_counting
}

test_stats() {
  start "$holder_of_64m" --memory-limit $((256 << 20))
  engine task metrics --format json box >usage
  jq --exit-status '(.memory.usage | .limit == 256 * 1048576 and .usage / .limit >= 0.25) and
    .cpu.usage.total > 0 and .pids.current > 0' usage || fail "$(<usage)"
}

test_out_of_memory() {
  in_background ctr events
  start "echo ready; until [ -e /tmp/go ]; do sleep 0.05; done; $bomb_of_192m" \
    --memory-limit $((96 << 20))
  engine task exec --detach --exec-id go box touch /tmp/go
  ends_with 137
  eventually mentions /tasks/oom cat "$top/stderr"
}

# on_tier TIER
on_tier() {
  start "$polite" --annotation "dev.cordon.isolation=$1"
  prints "$1" tier_on_host
  mentions Cordon in_box cat /proc/version
  engine task kill box
  ends_with 3
}

test_tier_seccomp() { needs_cordon && on_tier seccomp; }
test_tier_kvm() { needs_kvm && on_tier kvm; }
test_tier_microvm() { needs_kvm && on_tier microvm; }

# The namespaces hold nothing but the test, so this is all that a container could leave.
inventory() {
  pgrep --list-name --inverse --exact 'bash|containerd.sh'
  findmnt --list --output TARGET
  find /sys/fs/cgroup -type d | sort
  find /run/containerd/runc /tmp /var/tmp /dev/shm -path "$top" -prune -o -print | sort
}

is_as_before() {
  inventory >after
  diff before after
}

test_a_hundred_cycles_leave_nothing() {
  local cycle
  # The first makes the directories that all of them share.
  run "$image" first true
  eventually exits 1 pgrep '^(cordon|containerd-shim)'
  inventory >before
  for cycle in {1..100}; do
    exits "$cycle" run "$image" "cycle-$cycle" sh -c "sleep 600 & exit $cycle"
  done
  eventually is_as_before
}

start_containerd ''
make_image "$image" "$stubborn" | engine image import - >/dev/null
run_tests
