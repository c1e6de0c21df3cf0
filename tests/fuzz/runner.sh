#!/usr/bin/env bash
# Tests of tools/fuzz/run, which takes the place of CORDON here.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"

fuzz() { "$binary" "$@" --no-build --dir kit >"$top/stdout" 2>"$top/stderr"; }

test_a_campaign_ends_with_a_small_program_and_its_reproducer() {
  CORDON_FUZZ_SEEK='rmdir ENOTEMPTY' exits 1 fuzz syscalls --no-seeds --seed 1
  grep 'is_sought does not hold' "$top/stdout"
  grep 'rmdir(' kit/findings/*.min.prog
  (($(cat kit/findings/*.min.prog | wc -l) <= 4))
  cc -Wall -Werror kit/findings/*.min.c -o reproducer
}

test_only_what_the_failure_needs_is_left() {
  cat >program <<'END'
child = fork()
mkdir("a", 0755) pause 1
getpid()
child: made = mkdir("a/b", 0755)
child: rmdir("a")
getuid()
END
  CORDON_FUZZ_SEEK='rmdir ENOTEMPTY' exits 1 fuzz syscalls program
  prints $'mkdir("a", 0755)\nmkdir("a/b", 0755)\nrmdir("a")' grep -v fork kit/findings/program.min.prog
}

test_a_program_that_passes_shows_its_results() {
  echo 'close(99)' >program
  "$binary" syscalls --no-build --dir kit program >shown
  grep -F 'close(99)  # -1 EBADF' shown
}

test_a_bad_line_is_reported_with_its_number() {
  printf 'getpid()\ngetpdi()\n' >program
  exits 2 fuzz syscalls program
  grep 'program, line 2: .*getpdi' "$top/stderr"
}

test_the_report_has_files_and_syscalls() {
  mkdir -p kit/corpus
  echo 'close(99)' >kit/corpus/program
  fuzz syscalls --no-seeds --report
  grep -E '^sentry/kernel/task.cpp +[1-9]' kit/coverage.txt
  grep -E '^close +1 +0 +EBADF' kit/coverage.txt
  grep -E '^1 of [0-9]+ implemented syscalls' "$top/stdout"
}

test_an_interrupted_fuzzer_leaves_no_files_for_long() {
  local left=/dev/shm/cordon-fuzz-$EUID-left$$
  # Any fuzzer may remove it once it has that name.
  mkdir -m 700 "/dev/shm/left$$"
  touch "/dev/shm/left$$/file" input
  mv "/dev/shm/left$$" "$left"
  fuzz oci input
  [[ ! -e $left ]]
}

run_tests
