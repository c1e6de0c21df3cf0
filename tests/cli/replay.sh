#!/usr/bin/env bash
# cordon replay: in a sandbox, beside Linux, and as C.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

root=$(realpath "$(dirname "$0")/../..")
tier=seccomp
holder=sentry
if makes_a_vm; then tier=${binary##*-on-}; fi
if [[ $tier == microvm ]]; then holder=monitor; fi

replay() { TMPDIR=$top/home cordon replay --isolation "$tier" "$@"; }

# replays [OPTION...]: stdin is a program whose comments are what the replay must print.
replays() {
  cat >program
  prints "$(<program)" replay "$@" program
}

# Where the host denies the jail, that is all that can be tested.
has_jail() {
  : >empty
  replay --compare empty >/dev/null 2>why && return
  unshare --map-root-user --mount --pid --fork --mount-proc true 2>/dev/null && fail "$(<why)"
  grep -q 'only in a jail' why || fail "$(<why)"
  return 1
}

test_a_program_has_the_files_and_ids_of_the_fuzzer() {
  replays <<'END'
getpid()  # = 2
getsid(0)  # = 2
getcwd(buffer(16), auto)  # = 5, "/tmp"
fd = open("/kept/link", O_RDWR)  # = 3
read(fd, buffer(16), auto)  # = 6, "inner\n"
lseek(fd, 0, SEEK_END)  # = 6
unlink("/rw/a")  # = 0
unlink("/ro/a")  # = EROFS
access("/etc", F_OK)  # = ENOENT
lseek(1, 0, SEEK_CUR)  # = ESPIPE
lseek(2, 0, SEEK_CUR)  # = 0
open("/dev/tty", O_RDWR)  # = 4
store(SCRATCH+65532, 7)  # = 0
touch(SCRATCH+65532)  # = 7
touch(NULL)  # its task died of SIGSEGV
getpid()  # skipped: its task is gone
END
}

test_tasks_block_and_are_woken_or_interrupted() {
  replays <<'END'
pipe2(pipe[>r, >w], 0)  # = 0, 3, 4
child = fork()  # = 3
child: read(r, buffer(16), auto)  # blocked, then = 5, "hello"
write(w, "hello", auto)  # = 5
child: pause()  # blocked, was interrupted, then = EINTR
child: exit(3)  # its task ended
wait4(child, buffer(4), 0, NULL)  # = 3, 0x300
rt_sigprocmask(SIG_BLOCK, SignalSet[0x8000000000000000], NULL, 8)  # = 0
pause()  # blocked
getpid()  # skipped: its task is blocked
END
}

test_a_task_goes_on_after_exec() {
  replays <<'END'
child = vfork()  # blocked, then = 3
child: execve("/cow/script", pointer["a", NULL], NULL)  # = 0
child: getppid()  # = 2
thread = clone(CLONE_VM|CLONE_SIGHAND|CLONE_THREAD, NULL)  # = 4
thread: execve("/bin/guest", NULL, NULL)  # = 0
thread: gettid()  # = 2
getpid()  # skipped: its task is gone
END
}

test_no_program_stops_the_replay() {
  replays <<'END'
kill(1, SIGKILL)  # = 0
kill(1, SIGSTOP)  # = 0
child = fork()  # = 3
child: setsid()  # = 3
rt_sigaction(SIGSEGV, SignalAction{handler=HANDLER, flags=SA_RESTORER, restorer=RESTORER}, NULL, 8)  # = 0
touch(NULL)  # its task died of SIGKILL
child: getppid()  # = 1
child: kill(child, SIGSTOP)  # blocked
END
}

test_what_only_the_fuzzer_can_do_is_said_once() {
  replays 2>said <<'END'
getpid() pause 1  # = 2
getpid() fail 1  # = 2
outside(HANG_UP, 0)  # left out: only the fuzzer can do it
END
  prints 1 grep -c 'only the fuzzer' said
}

test_bad_input_is_refused() {
  printf 'getpid()\nfrob()\n' >bad
  refuses 125 'bad: line 2: there is no call named frob' replay bad
  printf 'getpid()\npipe([%s])\n' "$(printf 'Statx{},%.0s' {1..8192})" >big
  refuses 125 'big: line 2: a program has at most 65536 values' replay big
  refuses 125 'missing: cannot read it' replay missing
  refuses 125 '/dev/zero: ' replay /dev/zero
  refuses 125 'name one program' replay
  refuses 125 'choose one of' replay --compare --print-c bad
}

# Sets $launcher, once the program is under way.
start_slow_replay() {
  {
    echo 'mkdir("/rw/started", 0)'
    printf 'nanosleep(Timespec{seconds=1})\n%.0s' {1..25}
  } >slow
  TMPDIR=$top/home "$binary" replay --isolation "$tier" slow >out 2>said &
  launcher=$!
  for _ in {1..600}; do
    tree=$(readlink /proc/"$launcher"/fd/* | grep -m 1 '/cordon-replay\..*/board$') || true
    tree=${tree%/board}
    [[ -z $tree || ! -d $tree/rw/started ]] || return 0
    sleep 0.05
  done
  fail 'the replay did not start'
}

test_the_death_of_the_sentry_is_told() {
  start_slow_replay
  kill -KILL "$(pgrep -P "$launcher" -x "cordon-$holder")"
  exits 2 wait "$launcher"
  grep -q '^cordon: the sentry died at line ' said
  grep -q '# not reached$' out
  [[ ! -e $tree ]]
}

test_its_files_go_even_if_it_is_killed() {
  start_slow_replay
  kill -KILL "$launcher"
  for _ in {1..600}; do
    [[ -e $tree ]] || return 0
    sleep 0.05
  done
  fail "$tree is left"
}

test_what_rightly_varies_is_no_difference() {
  has_jail || return 0
  cat >program <<'END'
stat("/rw/d", buffer(144))
fstat(2, buffer(144))
mmap(NULL, 4096, PROT_READ, MAP_PRIVATE|MAP_ANONYMOUS, -1, 0)
getrandom(buffer(8), auto, 0)
clock_gettime(CLOCK_MONOTONIC, buffer(16))
uname(buffer(390))
fd = open("/proc/self/status", O_RDONLY)
read(fd, buffer(4096), auto)
fd = open("/", O_RDONLY)
getdents64(fd, buffer(4096), auto)
fd = socket(AF_INET, SOCK_STREAM, 0)
listen(fd, 1)
getsockname(fd, buffer(16), i32[16])
capget(CapabilityHeader{version=_LINUX_CAPABILITY_VERSION_3}, buffer(24))
child = fork()
child: read(0, buffer(1), auto)
kill(child, SIGTERM)
wait4(child, buffer(4), 0, buffer(144))
END
  replay --compare program >out || fail "$(<out)"
  grep -qx '# Calls compared: 18. Left out: 0. Different: 0.' out
}

test_unsafe_calls_are_left_out() {
  has_jail || return 0
  replays --compare <<'END'
sysinfo(buffer(112))  # left out: it is not in the safe subset
socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE)  # left out: it is not in the safe subset
clone(CLONE_NEWUSER, NULL)  # left out: it is not in the safe subset
n = getpid()  # = 2
ioctl(0, n)  # left out: it is not in the safe subset
setuid(1000)  # left out: the jail has only one user and one group
access("/proc/sys", F_OK)  # left out: that file would be the host's
chmod("/dev/null", 0666)  # left out: the jail may not do that to a file of the host's

# Calls compared: 1. Left out: 7. Different: 0.
END
}

test_shared_memory_is_rationed_on_both_sides() {
  has_jail || return 0
  replays --compare <<END
$(printf 'memfd_create("m", 0)  # = %d\n' {3..10})
memfd_create("m", 0)  # left out: a comparison has at most 8 memfds
rt_sigprocmask(SIG_BLOCK, SignalSet[0x1000000], NULL, 8)  # = 0
ftruncate(3, 4194304)  # = 0
ftruncate(3, 4194305)  # = EFBIG

# Calls compared: 11. Left out: 1. Different: 0.
END
  cat >program <<'END'
zero = open("/dev/zero", O_RDWR)
mmap(NULL, zero+4096, PROT_READ, MAP_SHARED|MAP_ANONYMOUS, -1, 0)
all = mmap(NULL, 16777215, PROT_READ, MAP_SHARED|MAP_ANONYMOUS, -1, 0)
munmap(all, 4096)
mmap(NULL, 1, PROT_READ, MAP_SHARED, zero, 0)
mmap(NULL, 67108864, PROT_READ, MAP_PRIVATE|MAP_ANONYMOUS, -1, 0)
END
  replay --compare program >out || fail "$(<out)"
  prints $'2\n5' sed -n '/left out: a comparison has at most 16 MiB of shared mappings$/=' out
  prints 6 sed -n '/= ENOMEM$/=' out
}

test_the_director_is_out_of_reach_on_both_sides() {
  has_jail || return 0
  replays --compare <<'END'
open("/proc/self/../1/environ", O_RDONLY)  # = EACCES
open("/proc/self/../1/fd/3", O_RDONLY)  # = EACCES
open("/proc/self/../1/mem", O_RDWR)  # = EACCES
prctl(PR_GET_DUMPABLE)  # = 1
prctl(PR_SET_PDEATHSIG, 0)  # left out: it is not in the safe subset

# Calls compared: 4. Left out: 1. Different: 0.
END
}

test_the_jail_goes_if_the_launcher_is_killed() {
  has_jail || return 0
  printf 'nanosleep(Timespec{seconds=1})\n%.0s' {1..25} >slow
  TMPDIR=$top/home "$binary" replay --isolation "$tier" --compare slow >out &
  local launcher=$! keeper director task=
  for _ in {1..600}; do
    keeper=$(pgrep -P "$launcher") && director=$(pgrep -P "$keeper" -x guest) &&
      task=$(pgrep -P "$director") && break
    sleep 0.05
  done
  kill -KILL "$launcher"
  [[ -n $task ]] || fail 'the jail did not start'
  for _ in {1..300}; do
    [[ -e /proc/$director || -e /proc/$task ]] || return 0
    sleep 0.05
  done
  fail 'the jail is left'
}

# The handler is `mov $SYS_sysinfo, %eax; syscall; ret`, which no list of calls shows.
hidden_call() {
  cat <<'END'
mprotect(SCRATCH, 4096, PROT_READ|PROT_WRITE|PROT_EXEC)
store(SCRATCH, 0x000063b8)
store(SCRATCH+4, 0xc3050f00)
rt_sigaction(SIGUSR1, SignalAction{handler=SCRATCH, flags=SA_RESTORER, restorer=RESTORER}, NULL, 8)
kill(2, SIGUSR1)
getpid()
END
}

test_the_filter_stops_a_hidden_call_and_that_is_a_difference() {
  has_jail || return 0
  hidden_call >program
  exits 1 replay --compare program >out
  prints '# Calls compared: 6. Left out: 0. Different: 2.
# The first difference is at line 5: kill
#   Cordon: = 0
#   Linux:  its task died of SIGSYS' tail -n 4 out
}

test_the_runner_groups_and_shrinks_differences() {
  [[ $binary == "$root/build/cordon" ]] && has_jail || return 0
  mkdir corpus
  hidden_call >corpus/plain
  { echo 'getuid()' && hidden_call; } >corpus/longer
  echo 'getpid()' >corpus/alike
  exits 1 "$root/tools/fuzz/run" syscalls --compare --no-build --no-seeds --dir . >out
  grep -q '^3 of 3 programs ran. Kinds of first difference: 1.$' out
  grep -q 'Programs that have it: 2.$' differences/kill-*
  prints "$(hidden_call | head -n 5)" grep -hv '^#' differences/*
}

# Each program here is a script, which a stand-in for cordon runs.
test_the_runner_takes_no_other_ending_for_agreement() {
  # shellcheck disable=SC2016
  script stand-in '#!/bin/sh' '. "$3"'
  mkdir corpus
  echo 'exit 0' >corpus/1
  echo 'echo "cordon: the replay was cut short at line 1: why" >&2; exit 124' >corpus/2
  echo 'kill -KILL $$' >corpus/3
  echo 'exit 1' >corpus/4
  echo 'echo "cordon: on Linux, the replay was cut short at line 1: why" >&2; exit 124' >corpus/5
  # shellcheck disable=SC2016
  echo 'echo "cordon: $3: line 1: bad" >&2; exit 125' >corpus/6
  PYTHONPATH=$root/tools/fuzz python3 -B - >out <<'END'
from pathlib import Path
from runner import compare
compare.CORDON = Path("stand-in").resolve()
for group in compare.survey(sorted(Path("corpus").iterdir()), 3600, 1):
    print(group.difference.on_cordon)
END
  prints '4 of 6 programs ran. Kinds of first difference: 3.
Skipped: 2 (1 with a bad line, 1 cut short on Linux, 0 not reached).
the replay was cut short: why
died of a signal (Killed)
exited with the unexpected status 1' tail -n 5 out
}

test_without_namespaces_nothing_runs_on_linux() {
  unshare --map-root-user true 2>/dev/null || return 0
  echo 'getpid()' >program
  exits 125 unshare --map-root-user sh -c \
    'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"' sh \
    "$binary" replay --compare program >out 2>said
  grep -q 'only in a jail, and has none: cannot make user namespaces' said
  [[ ! -s out ]]
}

# reproduces OUTPUT: stdin is a program, whose reproducer writes that.
reproduces() {
  cat >program
  replay --print-c program >repro.c
  cc -static -Wall -Werror repro.c -o repro
  prints "$1" cordon 'do' --user 0 --cap-add ALL ./repro
}

test_a_reproducer_of_one_task() {
  reproduces "hello"$'\n'"$(printf '?\\1%.0s' {1..100})" <<'END'
fd = open("/rw/a", O_RDONLY)
sendfile(1, fd, NULL, 100)
pause()
fd = dup(1)
writev(fd, [Iovec{base="?\\1"*100}], auto)
END
  exits 1 grep -q BOARD_PATH repro.c
  grep -q '// fd = dup(1)$' repro.c
  exits 125 ./repro 2>said
  grep -q -e --any-kernel said
}

test_a_reproducer_of_several_tasks() {
  reproduces 'woken' <<'END'
pipe2(pipe[>r, >w], 0)
child = fork()
child: read(r, SCRATCH, 5)
write(w, "woken", auto)
child: write(1, SCRATCH, 2)
child: execve("/cow/script", NULL, NULL)
child: write(1, "ken", auto)
END
}

run_tests
