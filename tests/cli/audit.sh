#!/usr/bin/env bash
# shellcheck disable=SC2016,SC2317 # Scripts for the guest are quoted, and tests are called by name.
# --audit.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

# records EVENT FIELD...: those fields of each such record in ../audit, with no repeats.
records() {
  python3 -c '
import json, sys
event, *fields = sys.argv[1:]
records = [json.loads(line) for line in open("../audit", encoding="utf-8")]
assert all({"time", "role", "event"} <= record.keys() for record in records)
lines = [" ".join(str(r.get(f, "-")) for f in fields) for r in records if r["event"] == event]
print(*dict.fromkeys(lines), sep="\n")' "$@"
}

test_it_tells_what_happened_and_who_saw_it() {
  touch .env locked
  exits 3 inside '/bin/mv locked x; echo >new; /bin/mv new moved; read line <.env; exit 3' \
    --audit ../audit --workspace rw --protect locked 2>/dev/null
  prints "launcher $PWD" records start role workspace
  records exec role arguments | grep -qxF "sentry ['/bin/mv', 'new', 'moved']"
  records write role operation path destination | grep -qxF "gofer rename $PWD/new $PWD/moved"
  records write operation path | grep -qxF "create $PWD/new"
  prints "gofer protected $PWD/locked"$'\n'"gofer hidden $PWD/.env" records refusal role reason path
  prints 'launcher 3' records exit role status
}

test_it_tells_of_unsupported_syscalls_and_limits() {
  exits 124 inside 'python3 -c "import ctypes; ctypes.CDLL(None).syscall(246)"
    cp /bin/bash /tmp; sleep 60' --audit ../audit --disk 1m --timeout 5s 2>/dev/null
  records unsupported role syscall | grep -qx 'sentry kexec_load'
  prints $'sentry disk\nlauncher timeout' records limit role reason
}

test_private_changes_are_no_writes_to_the_host() {
  layered 'touch file ~/file /tmp/file' --audit ../audit
  prints '' records write path
}

test_it_is_appended_to_and_out_of_the_guests_reach() {
  inside true --audit log
  prints '' inside 'ls; rm log; echo forged >log; true' --audit log --workspace rw 2>/dev/null
  prints 2 grep -c '"exit"' log
  ln -s ../target link
  refuses 125 '--audit' 'do' --audit link true
  refuses 125 '--audit' 'do' --audit missing/log true
  refuses 125 'is incomplete' 'do' --audit /dev/full true
}

test_any_bytes_stay_inside_one_record() {
  inside '/bin/true "$(printf "\"}\n{\033\377")"' --audit ../audit
  prints 2 eval 'records exec path | wc -l'
  ! grep $'\033' ../audit || fail "it holds a control character"
}

test_a_noisy_guest_is_counted_and_crowds_out_no_refusal() {
  touch .env
  inside 'python3 -c "
import os
path = 15 * (250 * \"x\" + \"/\")
os.makedirs(path)
for _ in range(3000): os.utime(path)"; cat .env; true' --audit ../audit --workspace rw 2>/dev/null
  prints "hidden $PWD/.env" records refusal reason path
  (($(stat -c %s ../audit) < 9 << 20))
  prints 3015 python3 -c '
import json
records = [json.loads(line) for line in open("../audit")]
assert any(r.get("of_event") == "write" for r in records)
print(sum(r["event"] == "write" for r in records) + sum(r.get("count", 0) for r in records))'
}

test_a_file_shared_with_the_command_loses_no_line() {
  inside 'echo first; /bin/true; echo second' --audit /dev/stdout >../out
  prints $'first\nsecond' grep -v '^{"time": .*}$' ../out
  prints 1 grep -c '^{"time": .*"event": "start"' ../out
}

test_a_descriptor_that_does_not_append_is_appended_to() {
  echo earlier >../log
  inside true --audit /dev/fd/3 3<>../log
  prints earlier grep -v '^{"time": .*}$' ../log
  grep '"event": "exit"' ../log
}

run_tests
