#!/usr/bin/env bash
# Files, pipes and devices as the stdio of `cordon do`.
# shellcheck disable=SC2016 # The sandbox's shell expands these.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

test_a_file_shares_its_offset() {
  { echo before; inside 'echo out; echo error >&2'; echo after; } >file 2>&1
  prints $'before\nout\nerror\nafter' cat file
  { read -r _; prints out inside 'head -n 1'; prints $'error\nafter' cat; } <file
}

test_a_file_is_appended_to() {
  echo first >file
  inside 'echo second' >>file
  prints $'first\nsecond' cat file
}

test_a_file_keeps_its_access_mode() {
  echo kept >"$top/file"
  inside 'echo changed >&0; echo changed >/proc/self/fd/0; true' <"$top/file"
  prints kept cat "$top/file"
}

test_pipes_carry_everything() {
  head -c 5000000 /dev/urandom >"$top/data"
  cordon 'do' cat < <(cat "$top/data") | cmp - "$top/data"
}

test_unread_input_stays_in_the_pipe() {
  printf 'one\ntwo\n' | { inside true; prints one inside 'read -r line; echo $line'; prints two cat; }
}

test_a_pipe_keeps_its_flags() {
  echo | {
    local before
    before=$(grep flags /proc/self/fdinfo/0)
    cordon 'do' python3 -c 'import os; os.set_blocking(0, False)'
    prints "$before" grep flags /proc/self/fdinfo/0
  }
}

test_a_lost_reader_raises_sigpipe() {
  local status=0
  cordon 'do' yes | head -n 1 || status=$?
  prints 141 echo "$status"
}

test_closing_stdout_is_seen_at_once() {
  mkfifo "$top/gate"
  exec 3<>"$top/gate"
  # Not under `timeout`, which would hold the pipe open itself.
  "$binary" 'do' sh -c 'exec >&-; timeout 30 head -n 1 >/dev/null' <&3 | { cat; echo open >&3; }
}

test_a_fifo_whose_writer_has_left() {
  mkfifo "$top/fifo"
  echo left >"$top/fifo" &
  exec <"$top/fifo"
  wait
  prints 'left 1' cordon 'do' python3 -c '
import select, sys
print(sys.stdin.read().strip(), len(select.select([0], [], [], 20)[0]))'
}

test_dev_null() {
  prints '' cordon 'do' cat </dev/null
  inside 'test -c /dev/stdout && echo lost' >/dev/null
}

test_closed_descriptors_stay_closed() {
  inside 'test ! -e /proc/$$/fd/0' <&-
  exits 5 "$binary" 'do' sh -c 'echo lost || exit 5' <&- >&- 2>&-
}

test_other_descriptors_stay_outside() {
  prints closed inside 'test -e /proc/$$/fd/7 || echo closed' 7</etc/passwd
}

test_devices_are_relayed() {
  prints 1000000 inside 'test -p /dev/stdin && head -c 1000000 | wc -c' </dev/zero
  exits 125 inside 'echo lost' >/dev/full 2>said
  grep 'stdout: No space left' said
}

test_a_directory_is_refused() {
  refuses 125 'stdin: Is a directory' 'do' true </
}

run_tests
