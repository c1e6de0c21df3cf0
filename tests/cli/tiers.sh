#!/usr/bin/env bash
# The tiers that need /dev/kvm, on a host that has it. tests/isolation/device.sh has the others.
# shellcheck disable=SC2016 # The sandbox's shell expands these.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

test_doctor_runs_a_sandbox_on_each() {
  cordon doctor >report
  local tier
  for tier in kvm microvm; do
    grep -E "^ok +isolation $tier +a sandbox ran" report >row
    if [[ -d /sys/module/kvm_pvm ]]; then grep 'exits .* are slow' row; else exits 1 grep slow row; fi
  done
}

# Each of them holds a vCPU, and with it a descriptor, for as long as it can.
test_busy_processes_leave_descriptors_for_files() {
  local tier number
  for number in {1..20}; do echo "$number" >"$number"; done
  ulimit -n 128
  for tier in kvm microvm; do
    prints 210 cordon 'do' --isolation "$tier" bash -c '
      mkfifo /tmp/go && exec 3<>/tmp/go
      for _ in {1..130}; do
        { read -r -N 1 <&3; for ((i = 0; i < 2000; ++i)); do :; done; } &
      done
      printf "%130s" >&3
      wait
      for name in {1..20}; do exec {fd}<"$name"; read -r -u "$fd"; ((sum += REPLY)); done
      echo "$sum"'
  done
}

# The host sees one process, and so holds all the guests together to the caller's hard limits.
test_a_sandbox_that_runs_out_of_cpu_time_says_so() {
  local tier
  ulimit -t 1
  for tier in kvm microvm; do
    refuses 125 'see ulimit -Ht' 'do' --isolation "$tier" bash -c '
      for ((;;)); do bash -c "for ((i = 0; i < 10000; ++i)); do :; done"; done'
  done
}

run_tests
