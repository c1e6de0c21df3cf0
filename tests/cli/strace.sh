#!/usr/bin/env bash
# --strace and its options. tests/unit/describe has the decoding of each sort of argument.
# shellcheck disable=SC2016 # The sandbox's shell expands these.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

# The names of the calls in a trace on stdin.
calls() { sed -nE 's/^\[[0-9]+\] ([a-z0-9_]+)\(.*/\1/p' | sort -u | paste -sd ' '; }

test_decodes_on_stderr() {
  echo hello >file
  prints hello cordon 'do' --strace cat file 2>trace
  grep -E '^cordon: \[[0-9]+\] openat\(AT_FDCWD, "file", O_RDONLY, 0\) = 3$' trace
  grep -F 'read(3, "hello\n", ' trace
  grep -F 'mode=S_IFREG|0644' trace
  grep -F 'exit_group(0) = ?' trace
}

test_filters() {
  inside 'echo >/dev/null' --strace-only write,exit_group --strace-only dup2 --strace-file trace
  prints 'dup2 exit_group write' calls <trace
  inside 'echo >/dev/null' --strace-only write,dup2 --strace-skip dup2 --strace-file trace
  prints write calls <trace
  inside 'echo >/dev/null' --strace-skip mmap,write --strace-file trace
  grep dup2 trace
  exits 1 grep -E '(mmap|write)\(' trace
}

test_bad_options_are_refused_before_anything_runs() {
  refuses 125 "no syscall is named 'opne'" 'do' --strace-only read,opne echo ran
  refuses 125 "no syscall is named 'opne'" 'do' --strace-skip opne echo ran
  refuses 125 'expected names of syscalls' 'do' --strace-only read, echo ran
  refuses 125 'name them in --strace-skip' 'do' --strace-only '!read' echo ran
  refuses 125 'expected text or json' 'do' --strace-format xml echo ran
  refuses 125 'name a file' 'do' --strace-file - echo ran
  refuses 125 "--strace-file '" 'do' --strace-file missing/trace echo ran
  mkfifo fifo
  refuses 125 'nothing reads it' 'do' --strace-file fifo echo ran
}

test_a_policy_can_ask_for_it() {
  printf '%s\n' 'strace-only = ["write", "exit_group"]' 'strace-file = "trace"' >policy.toml
  prints hello cordon 'do' --policy policy.toml echo hello
  prints 'exit_group write' calls <trace
}

test_the_file_is_private_and_out_of_reach() {
  prints '' inside 'ls; (echo forged >trace; rm -f trace) 2>/dev/null; true' \
    --workspace rw --strace-file trace --strace-only exit_group 2>"$top/said"
  prints exit_group calls <trace
  exits 1 grep forged trace
  prints 600 stat -c %a trace
  prints '' cat "$top/said"
}

test_a_link_does_not_lead_the_file_out_of_the_workspace() {
  echo precious >"$top/outside"
  ln -s "$top/outside" trace
  refuses 125 "--strace-file 'trace'" 'do' --strace-file trace true
  prints precious cat "$top/outside"
}

test_a_stream_is_not_truncated() {
  echo earlier >log
  cordon 'do' --strace-file /dev/stdout --strace-only exit_group true >>log
  prints earlier head -1 log
  prints exit_group calls <log
}

test_a_failed_write_is_reported() {
  refuses 125 'the trace in /dev/full is incomplete' 'do' --strace-file /dev/full true
}

test_a_stream_has_one_offset() {
  local file
  for file in /dev/stdout out; do
    inside 'for i in $(seq 200); do echo "line $i"; done' --strace-only dup2,write \
      --strace-file "$file" >out
    prints 200 grep -cE '^line [0-9]+$' out
    prints 200 grep -cE '^\[[0-9]+\] write\(1, "line [0-9]+\\n", [0-9]+\) = [0-9]+$' out
  done
}

test_a_descriptor_must_be_the_callers_and_for_writing() {
  echo precious >file
  refuses 125 'not open for writing' 'do' --strace-file /dev/stdin true <file
  prints precious cat file
  refuses 125 'not open for writing' 'do' --strace-file /dev/fd/4 true 4>&-
}

test_the_file_behind_a_descriptor_is_hidden() {
  touch other
  prints other inside 'ls; ! cat seen 2>/dev/null' --strace-file /dev/fd/3 3>seen
  grep exit_group seen
}

test_the_audit_is_not_replaced() {
  echo earlier >audit
  ln audit link
  refuses 125 '--audit names the same file' 'do' --audit audit --strace-file audit true
  refuses 125 '--audit names the same file' 'do' --audit audit --strace-file link true
  refuses 125 '--audit names the same file' 'do' --audit /dev/fd/3 --strace-file audit true 3>>./link
  prints earlier cat audit
}

test_the_file_is_replaced_only_if_the_command_starts() {
  seq 1000 >file
  script orphan '#!/missing'
  refuses 127 'not found' 'do' --strace-file file missing
  exits 127 cordon 'do' --strace-file file ./orphan
  refuses 125 "--audit '" 'do' --strace-file file --audit missing/audit true
  seq 1000 | cmp - file
  cordon 'do' --strace-file file --strace-only exit_group true
  exits 1 grep -v exit file
}

test_the_limit_is_for_regular_files() {
  local flood='i=0; while [ $((i += 1)) -lt 5000 ]; do printf "%250s" >/dev/null; done; exit 3'
  exits 3 inside "$flood" --record-limit 4k --strace-only write --strace-file trace 2>said
  grep 'the trace in .*/trace stopped at its limit of 4.*--record-limit' said
  (($(stat -c %s trace) <= 4096))
  tail -1 trace | grep '= 250$'
  exits 3 inside "$flood" --record-limit 4k --strace-only write --strace-file /dev/stdout |
    grep -c '= 250$' >count
  prints 4999 cat count
  exits 3 inside "$flood" --disk 1m --strace-only write --strace-file trace
  prints 4999 grep -c '= 250$' trace
  refuses 125 --record-limit 'do' --record-limit 0 true
}

test_a_call_that_blocks_is_seen_while_it_does() {
  mkfifo keys
  exec 3<>keys
  cordon 'do' --strace-only read --strace-file trace sh -c 'read -r _' <keys &
  for _ in {1..600}; do
    ! grep -qsE 'read\(0, 0x[0-9a-f]+, 1\) <unfinished>$' trace || break
    sleep 0.05
  done
  cp trace meanwhile
  echo >&3
  wait $!
  grep 'read(0, .*<unfinished>' meanwhile
  grep -F 'read(0, "\n", 1) = 1' trace
}

test_signals_and_exits_pass_any_filter() {
  inside 'trap : USR1; kill -USR1 $$; sh -c "kill -KILL \$\$"; exit 0' \
    --strace-only wait4 --strace-file trace
  grep -E '^\[[0-9]+\] --- SIGUSR1 \{code=SI_USER, pid=[0-9]+, uid=[0-9]+\} ---$' trace
  grep -F '+++ killed by SIGKILL +++' trace
  grep -F 'wait4(-1, {killed=SIGKILL}, ' trace
  tail -1 trace | grep -F '+++ exited with 0 +++'
}

test_a_fault_has_its_address() {
  exits 139 cordon 'do' --strace-only exit --strace-file trace \
    python3 -c 'import ctypes; ctypes.c_int.from_address(8).value'
  grep -F -e '--- SIGSEGV {code=SEGV_MAPERR, address=0x8} ---' trace
}

test_json() {
  local name=$'caf\xc3\xa9 \xff\e[2J\\"'
  exits 1 cordon 'do' --strace-format json sh -c 'cat "$0" 2>/dev/null' "$name" 2>trace
  python3 - <<'END'
import json
records = [json.loads(line) for line in open("trace", encoding="utf-8")]
assert all({"time", "event", "pid", "tid"} <= record.keys() for record in records)
name = 'caf\xe9 \\xff\x1b[2J\\\\"'
calls = [record for record in records if record["event"] == "call"]
[run] = [call for call in calls if call["call"] == "execve"]
assert run["arguments"]["arguments"] == ["cat", name] and run["result"] == 0, run
[failed] = [call for call in calls if call["arguments"].get("path") == name]
assert (failed["call"], failed["result"], failed["error"]) == ("openat", -1, "ENOENT"), failed
assert (records[-1]["event"], records[-1]["exited"]) == ("exit", 1), records[-1]
END
  exits 1 grep $'\e' trace
}

run_tests
