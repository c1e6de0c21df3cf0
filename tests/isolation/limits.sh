# shellcheck shell=bash
# shellcheck disable=SC2016,SC2317 # Scripts for the guest are quoted, and cases are called by name.
# Bombs. Each gives up by itself, and also runs under the host's caps on memory, processes and time.
# shellcheck source=tests/isolation/harness.sh
source "$(dirname "$0")/harness.sh"

# bomb [OPTION...] SCRIPT: a second sandbox must answer while it runs, and while it holds what it
# took. Leaves what it wrote in ./output and ./errors, and sets status.
bomb() {
  rm -f audit
  mkfifo questions answers
  inside cat <questions >answers &
  local neighbour=$! answer
  exec 8>questions 9<answers
  prlimit --data=$((4 << 30)) --fsize=$((2 << 30)) --nproc=8192 \
    timeout -k 5 120 "${cordon_do[@]}" --rootfs root --audit audit "${@:1:$#-1}" -- sh -c "${!#}" \
    >output 2>errors 8>&- 9<&- &
  launcher=$!
  while :; do
    echo hello >&8
    read -rt 30 answer <&9 || fail "the second sandbox stopped answering"
    expect "its answer" "$answer" hello
    kill -0 "$launcher" 2>/dev/null || break
    sleep 0.05
  done
  wait_for_launcher
  exec 8>&- 9<&-
  wait "$neighbour"
  rm questions answers
}

# expect_refusal ERRNO LEAST MOST: the bomb got that many, and its sandbox went on.
expect_refusal() {
  local error count rest
  read -r error count rest <<<"$(xargs <output)"
  expect "the outcome, after $(<errors)" "$status $error $rest" "0 $1 alive"
  ((count >= $2 && count <= $3)) || fail "it got $count, which is not from $2 to $3"
}

expect_limit_in_audit() {
  grep -q "\"event\": *\"limit\", *\"reason\": *\"$1\"" audit || fail "the audit has no $1: $(<audit)"
}

case_a_fork_bomb_gets_eagain() {
  bomb --pids-limit 64 'hostile processes 2000; echo alive'
  expect_refusal EAGAIN 55 63
  expect_limit_in_audit pids
  bomb --pids-limit 64 'hostile threads 2000; echo alive'
  expect_refusal EAGAIN 55 63
}

case_a_branching_fork_bomb_ends_at_the_timeout() {
  bomb --pids-limit 48 --timeout 2s 'hostile branches 10'
  expect "the status" "$status" 124
  expect_limit_in_audit pids
  expect_limit_in_audit timeout
}

case_a_memory_bomb_is_killed_alone() {
  local kind
  truncate -s 200M root/large
  for kind in memory shared-memory memory-file; do
    bomb --memory 128m "
      hostile bystander 20 &
      until [ -e /tmp/ready ]; do sleep 0.05; done
      hostile $kind 1024; echo \$?; hostile $kind 64; kill \$!; wait \$!; echo \$?"
    expect "$kind, after $(<errors)" "$status $(xargs <output)" '0 137 none 64 143'
    expect_limit_in_audit memory
  done
}

case_limits_hold_after_an_idle_spell() {
  bomb --memory 128m 'sleep 1.2; hostile memory 1024; echo $?'
  expect "the statuses, after $(<errors)" "$status $(xargs <output)" '0 137'
  expect_limit_in_audit memory
  local percent
  percent=$(inside --cpus 0.2 'sleep 1.2; hostile share 800')
  ((percent <= 30)) || fail "the guest had $percent% of a processor"
}

case_a_file_that_grows_under_a_mapping_is_no_memory() {
  # A host with no disk keeps it in memory.
  "$top/cordon" doctor | grep '^ok *scratch directory' >/dev/null || return 0
  bomb --memory 64m 'hostile mapped-file 160; echo alive'
  expect_refusal none 160 160
}

case_what_the_sentry_frees_can_be_used_again() {
  bomb --memory 128m 'cd /tmp; hostile small-files 3000 >/dev/null; touch last; rm [0-9]*
    hostile memory 108; echo alive'
  expect_refusal none 108 108
}

case_private_files_leave_descriptors_for_programs() {
  ulimit -n 512
  bomb --memory 32m 'cd /tmp; hostile small-files 5000; /bin/echo alive'
  expect_refusal ENOSPC 500 2000
  expect_limit_in_audit files
}

case_pages_that_forks_share_count_once() {
  bomb --memory 128m 'hostile sharers 64'
  expect "the outcome" "$status $(cat output errors)" '0 '
}

case_a_disk_bomb_gets_enospc() {
  local place
  for place in /tmp /shared; do
    bomb --disk 32m -v "$PWD/shared:/shared:rw" "cd $place; hostile disk 512; rm *; echo alive >f; cat f"
    expect_refusal ENOSPC 28 32
  done
  bomb --disk 32m --layer layer 'mkdir /d; cd /d; hostile disk 512; rm *; echo alive >f; cat f'
  expect_refusal ENOSPC 28 32
  expect_limit_in_audit disk
}

case_a_bomb_of_empty_files_gets_enospc() {
  bomb --disk 1m -v "$PWD/shared:/shared:rw" 'cd /shared; hostile files 20000; echo alive'
  expect_refusal ENOSPC 500 2048
  bomb --memory 32m 'cd /tmp; hostile files 500000; echo alive'
  expect_refusal ENOSPC 1000 100000
}

case_a_descriptor_bomb_gets_emfile() {
  bomb 'ulimit -n 512; hostile descriptors 100000; echo alive'
  expect_refusal EMFILE 500 512
  # Root may raise its own limit, but not the sandbox's.
  bomb --memory 32m 'ulimit -n 1000000; hostile descriptors 500000; echo alive'
  expect_refusal ENOMEM 1000 200000
}

case_kernel_objects_count_as_memory() {
  local kind
  for kind in pipes sockets letters; do
    bomb --memory 32m "ulimit -n \$(ulimit -Hn); hostile $kind 3000; echo alive"
    [[ "$status $(xargs <output)" == "0 E"@(NOMEM|NOBUFS|NFILE|TOOMANYREFS)" "*" alive" ]] ||
      fail "$kind: $(cat output errors)"
  done
}

case_a_mapping_bomb_gets_enomem() {
  bomb 'hostile mappings 200000; echo alive'
  expect_refusal ENOMEM 10000 65530
}

case_a_deep_directory_bomb_is_refused_and_freed() {
  bomb --memory 32m 'cd /tmp; hostile depth 500000; echo alive'
  expect_refusal ENOSPC 1000 100000
}

case_a_timeout_ends_everything() {
  "${cordon_do[@]}" --rootfs root --timeout 1s -- sh -c '
    trap "" TERM HUP INT
    setsid sleep 600 &
    yes' 2>errors > >(sleep 3) &
  launcher=$!
  eventually pgrep -P "$launcher" -x "cordon-$holder" >pid
  sentry=$(<pid) gofer=$sentry gateway=$sentry
  wait_for_launcher
  expect "the status" "$status" 124
  none_exists || fail "processes outlived the launcher"
}

# A busy host only makes the share smaller.
case_cpu_time_is_rationed() {
  local percent
  percent=$(inside --cpus 0.2 'hostile share 400')
  ((percent <= 30)) || fail "the guest had $percent% of a processor"
}

case_the_guest_sees_its_allowance() {
  expect "what it sees" "$(inside --cpus 0.5 --memory 256m --pids-limit 77 --disk 64m '
    nproc
    grep -c ^processor /proc/cpuinfo
    grep MemTotal /proc/meminfo
    free | awk "/Mem/ { print \$2 }"
    cd /sys/fs/cgroup && cat cpu.max memory.max pids.max
    df -k /tmp | awk "NR == 2 { print \$2 }"' | xargs)" \
    '1 1 MemTotal: 262144 kB 262144 50000 100000 268435456 77 65536'
}

run_cases
