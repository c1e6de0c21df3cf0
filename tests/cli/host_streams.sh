#!/usr/bin/env bash
# What a program sees of a host file or pipe that is its stdio. Each must be what it sees outside.
# shellcheck disable=SC2016,SC2317 # The inner shell expands these; scenarios are called by name.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

# agree EXPECTED FUNCTION: FUNCTION runs its arguments as the prefix of a command.
agree() {
  prints "$1" "$2" env
  prints "$1" "$2" cordon 'do' --
}

test_pipes_open_again_by_name() {
  scenario() {
    echo in | "$@" sh -c '
      stat -L -c %F /dev/stdin
      cat /dev/stdin
      echo out >/dev/stdout
      echo error >/proc/self/fd/2' 2>&1 | cat
  }
  agree $'fifo\nin\nout\nerror' scenario
}

test_a_file_opened_again_has_its_own_position() {
  scenario() {
    printf '1\n2\n' >"$top/in"
    echo first >"$top/out"
    "$@" sh -c 'read -r line; cat /dev/stdin; cat; echo last >>/dev/stdout' <"$top/in" >>"$top/out"
    cat "$top/out"
  }
  agree $'first\n1\n2\n2\nlast' scenario
}

test_a_file_can_be_sought_mapped_and_appended_to() {
  scenario() {
    printf abcdef >"$top/file"
    "$@" python3 -c '
import fcntl, mmap, os
print(os.fstat(0).st_size, os.lseek(0, -2, os.SEEK_END), os.read(0, 1), os.pread(0, 2, 1))
print(mmap.mmap(0, 0, prot=mmap.PROT_READ)[:], oct(fcntl.fcntl(0, fcntl.F_GETFL)))
fcntl.fcntl(0, fcntl.F_SETFL, os.O_APPEND)
os.write(0, b"g")' <>"$top/file"
    cat "$top/file"
  }
  agree $'6 4 b\'e\' b\'bc\'\nb\'abcdef\' 0o100002\nabcdefg' scenario
}

test_a_file_obeys_the_limit_on_size() {
  scenario() {
    (ulimit -S -f 1 && "$@" sh -c 'head -c 5000 /dev/zero; exit' >"$top/out") 2>/dev/null ||
      echo "$? $(stat -c %s "$top/out")"
  }
  agree '153 1024' scenario
}

test_stderr_joined_to_stdout_is_one_open_file() {
  scenario() {
    "$@" python3 -c 'import os; os.set_blocking(1, False); print(os.get_blocking(2))' 2>&1 | cat
  }
  agree False scenario
}

# The reader never sees EAGAIN, and the writer waits for it each time.
test_each_write_to_a_pipe_is_an_edge() {
  scenario() {
    rm -f "$top/back"
    mkfifo "$top/back"
    # shellcheck disable=SC2094 # It is a loop on purpose.
    for word in one three; do
      read -r _
      printf %s "$word"
      read -r seen
      echo "$seen" >&3
    done <"$top/back" | "$@" python3 -uc '
import fcntl, os, select, termios
poller = select.epoll()
poller.register(0, select.EPOLLIN | select.EPOLLET)
for _ in range(2):
    print("ready")
    assert poller.poll(30)
    print(fcntl.ioctl(0, termios.FIONREAD, bytes(4))[0], os.read(0, 99).decode())
assert poller.poll(30) == [(0, select.EPOLLHUP)]' >"$top/back"
  } 3>&1
  agree $'3 one\n5 three' scenario
}

test_poll_tells_a_writer_that_the_reader_has_gone() {
  scenario() {
    "$@" python3 -uc '
import select, sys
poller = select.poll()
poller.register(1, 0)
assert not poller.poll(0)
print("ready")
print(poller.poll(30000) == [(1, select.POLLERR)], file=sys.stderr)' 2>&3 | read -r _
  } 3>&1
  agree True scenario
}

run_tests
