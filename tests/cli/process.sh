#!/usr/bin/env bash
# How the command of `cordon do` starts, takes signals and ends.
# shellcheck disable=SC2016 # The sandbox's shell expands these.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

# start SCRIPT: in the background, as $launcher, once it has printed something to ../output.
start() {
  rm -f ../output
  env --default-signal "$binary" 'do' sh -c "$1" >../output &
  launcher=$!
  trap 'kill -KILL "$launcher" 2>/dev/null || true' EXIT
  await ../output
}

test_arguments_arrive_unchanged() {
  prints '<-e><><--><--help><a b><[c,d]>' cordon 'do' printf '<%s>' -e '' -- --help 'a b' '[c,d]'
}

test_the_environment_is_clean() {
  export TOKEN=secret TERM=vt100 LANG=C
  prints "$(printf '%s\n' "HOME=$HOME" LANG=C "PATH=$PATH" TERM=vt100)" cordon 'do' env
}

test_variables() {
  export PASSED=yes
  printf '\xef\xbb\xbf# A comment\r\nA=file\r\n\r\nB="two words" \r\nPASSED\r\n' >variables
  prints 'option|"two words" |yes' inside 'echo "$A|$B|$PASSED"' -e A=option --env-file variables
  prints 'yes|unset|piped' inside 'echo "$PASSED|${NONE-unset}|$C"' -e PASSED -e NONE \
    --env-file <(echo C=piped)
}

test_users() {
  prints "$(id -u) $(id -g)" inside 'echo $(id -u) $(id -g)'
  prints '1234 5678' inside 'touch ~/mine && echo $(id -u) $(id -G)' -u 1234:5678
  prints "$(id nobody)" inside id --user nobody
}

test_capabilities() {
  local show='echo $(grep -E "Cap(Eff|Bnd)" /proc/self/status | cut -f2)'
  prints '0000000000000000 000001ffffffffff' inside "$show" -u 1234
  prints '0000000000000020 000001ffffffffff' inside "$show" -u 1234 --cap-add KILL
  prints '0000000000000020 0000000000000020' inside "$show" -u 0 --cap-drop ALL --cap-add KILL
  exits 1 inside 'touch /tmp/file; chown 5 /tmp/file' -u 0 --cap-drop chown
}

test_directory_and_host_name() {
  mkdir below
  prints /usr inside pwd -w /usr
  prints "$PWD/below" inside pwd --workdir below
  prints cordon inside 'uname -n'
  prints 'box box 127.0.1.1 box' inside 'echo $(uname -n; cat /etc/hostname; getent hosts box)' \
    --hostname box
}

test_strace() {
  cordon 'do' --strace echo hello >out 2>trace
  prints hello cat out
  grep 'write(.*hello' trace
}

test_inherits_what_a_bare_command_would() {
  umask 027
  ulimit -Sn 200
  prints '0027 200' inside 'echo $(umask; ulimit -n)'
  prints "$(nproc)" inside nproc
  prints survived env --ignore-signal=HUP "$binary" 'do' sh -c 'kill -HUP $$; echo survived'
  exits 3 env --ignore-signal=CHLD "$binary" 'do' sh -c 'exit 3'
}

test_exit_status() {
  prints '' inside 'exit 0'
  exits 42 inside 'exit 42'
  exits 143 inside 'kill -TERM $$'
  exits 137 inside 'kill -KILL $$'
  exits 7 inside 'sleep 1000 & exit 7'
}

test_not_executable() {
  echo text >plain
  script unmarked 'echo no first line'
  refuses 126 './plain: cannot execute: Permission denied' 'do' ./plain
  refuses 126 '/usr: cannot execute' 'do' /usr
  refuses 126 'starts with #!' 'do' ./unmarked
}

test_not_found() {
  script orphan '#!/no/such/shell'
  script windows $'#!/bin/sh\r'
  refuses 127 'no-such-command: command not found' 'do' no-such-command
  refuses 127 './missing: No such file' 'do' ./missing
  refuses 127 "use sh -c 'ls -l'" 'do' 'ls -l'
  refuses 127 "use sh -c 'ls /tmp'" 'do' 'ls /tmp'
  refuses 127 'its interpreter /no/such/shell does not exist' 'do' ./orphan
  refuses 127 'Windows line endings' 'do' ./windows
}

test_the_advised_volume_fixes_a_missing_program() {
  script "$top/tools/bin/tool" '#!/bin/sh' 'echo ran'
  script direct "#!$top/tools/bin/tool"
  script searched '#!/usr/bin/env tool'
  PATH+=:$top/tools/bin
  local volume=$top/tools:$top/tools:ro command
  for command in tool "$top/tools/bin/tool" ./direct; do
    refuses 127 "add -v $volume" 'do' "$command"
    prints ran cordon 'do' -v "$volume" "$command"
  done
  exits 127 cordon 'do' ./searched 2>said
  grep -F -- "add -v $volume" said
}

test_signals_reach_the_command() {
  local signal
  for signal in HUP INT QUIT TERM USR1 ABRT WINCH; do
    start "trap 'exit 9' $signal; echo ready; sleep 30 & wait"
    kill -s "$signal" "$launcher"
    exits 9 wait "$launcher"
  done
  start 'echo ready; exec sleep 30'
  kill "$launcher"
  exits 143 wait "$launcher"
}

test_a_stop_from_inside_does_not_strand_the_launcher() {
  prints resumed setsid -w timeout 60 "$binary" 'do' \
    sh -c '(sleep 0.2; kill -CONT $$) & kill -STOP $$; echo resumed'
}

test_an_idle_launcher_never_wakes() {
  start 'echo ready; exec sleep 30'
  sleep 1
  local before
  before=$(grep ctxt_switches "/proc/$launcher/status")
  sleep 1
  prints "$before" grep ctxt_switches "/proc/$launcher/status"
}

test_no_other_program_runs_in_place_of_the_hosts() {
  script "$top/tools/bin/uname" '#!/bin/sh' 'echo mine'
  script searched '#!/usr/bin/env uname'
  PATH=$top/tools/bin:$PATH
  local volume=$top/tools:$top/tools:ro command
  for command in uname ./searched; do
    refuses 127 "add -v $volume, or name " 'do' "$command"
    prints mine cordon 'do' -v "$volume" "$command"
  done
  prints Linux cordon 'do' /bin/uname
}

test_the_advised_volumes_follow_a_link_to_a_directory() {
  script "$top/v1/bin/tool" '#!/bin/sh' 'echo ran'
  ln -s v1 "$top/current"
  local volumes=(-v "$top/v1:$top/v1:ro" -v "$top/v1:$top/current:ro")
  refuses 127 "add ${volumes[*]}" 'do' "$top/current/bin/tool"
  prints ran cordon 'do' "${volumes[@]}" "$top/current/bin/tool"
}

test_probes_for_what_is_left_out_fail_quietly() {
  # io_uring_setup, bpf, perf_event_open, init_module, finit_module and userfaultfd.
  prints "$(printf 'ENOSYS\n%.0s' {1..6})" inside 'python3 -c "import ctypes, errno
for call in 425, 321, 298, 175, 313, 323:
    ctypes.CDLL(None, use_errno=True).syscall(call, 0, 0, 0, 0, 0)
    print(errno.errorcode[ctypes.get_errno()])"' 2>"$top/stderr"
  prints '' cat "$top/stderr"
}

test_a_busy_call_is_patched_unless_that_is_turned_off() {
  local program='import ctypes, os
code = lambda: ctypes.string_at(ctypes.cast(ctypes.CDLL(None).getppid, ctypes.c_void_p), 16)
before = code()
print(len({os.getppid() for _ in range(1000)}), code() == before)' is_same=False
  if makes_a_vm && ! { grep -qw hypervisor /proc/cpuinfo && (($(nproc) > 1)); }; then is_same=True; fi
  prints "1 $is_same" cordon 'do' python3 -c "$program"
  prints '1 True' cordon 'do' --no-patching python3 -c "$program"
}

test_proc_says_what_the_sandbox_has_cost() {
  local program='import os
read = lambda: dict((k, int(v)) for k, v in map(str.split, open("/proc/cordon/counts")))
held = lambda: int(open("/proc/cordon/lock_held_ns").read())
first, before = held(), read()
for _ in range(1000): os.getppid()
rise = {name: count - before[name] for name, count in read().items()}
print(first, held() > 0, 1000 < rise["syscalls"] < 1100, rise["patched_syscalls"],
      rise["vm_exits"] > 1000, 0 < before["vm_faults"] < before["vm_exits"])' in_vm=False
  if makes_a_vm; then in_vm=True; fi
  prints "0 True True 0 $in_vm $in_vm" cordon 'do' --no-patching python3 -c "$program"
}

run_tests
