#!/usr/bin/env bash
# Host files under a running guest: what each side sees of the other's changes, and at what size.
# shellcheck disable=SC2016 # The sandbox's shell expands these.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

# around BEFORE ON_HOST AFTER [MODE]: one guest shell runs BEFORE and AFTER, and the host runs
# ON_HOST in between. The current directory is the workspace, in MODE or else rw.
# shellcheck disable=SC2094 # That is how the guest tells the host.
around() {
  rm -f "$top/ready"
  { await "$top/ready" && sh -c "$2" >&2 && echo; } |
    inside "{ $1; } >/dev/null; echo >&2; read -r _; $3" --workspace "${4:-rw}" 2>"$top/ready"
}

python_inside() { cordon 'do' --workspace rw "${@:2}" -- python3 -c "$1"; }

test_host_edits_are_seen_at_once() {
  local mode
  for mode in rw ro; do
    mkdir -p a/b
    echo old | tee a/b/edited a/b/replaced a/b/removed >a/b/retyped
    prints "$(printf '%s\n' 9 old more new made edited made replaced retyped inner)" around \
      'cat a/b/*; test -e a/b/made' \
      'cd a/b && echo more >>edited && echo new >new && mv new replaced && echo made >made &&
       rm removed retyped && mkdir retyped && touch retyped/inner' \
      'stat -c %s a/b/edited; cat a/b/edited a/b/replaced a/b/made; ls a/b; ls a/b/retyped' "$mode"
    rm -r a
  done
}

test_an_open_file_is_followed_through_the_hosts_renames() {
  prints 600 around 'exec 3>file' 'mv file moved && touch file' \
    'echo text >&3; chmod 600 /dev/fd/3; stat -c %a moved'
  prints text cat moved
  prints 644 stat -c %a file
}

test_a_directory_that_the_host_moves_away_is_out_of_reach() {
  mkdir sub
  prints unreachable around 'cd sub' "mv sub $top/away && echo secret >$top/away/file && mkdir sub" \
    'cat file || touch new || echo unreachable'
  prints file ls "$top/away"
  prints '' ls sub
}

test_a_directory_that_the_guest_moves_stays_current() {
  prints text inside 'mkdir -p a/b && cd a/b && mv ../../a ../../c && echo text >file && cat file' \
    --workspace rw
  prints text cat c/b/file
}

test_cached_files_keep_their_own_contents_when_the_host_reuses_a_number() {
  echo first >first
  prints "$(printf '%s\n' second first)" around 'stat first' \
    'cp first copy && mv copy first && echo second >second' 'cat second first' cow
}

test_the_host_can_run_what_the_guest_has_just_written() {
  prints '' around 'cp /bin/true program && cat program' './program && touch ran' 'cat ran'
}

test_appends_of_host_and_guest_do_not_overwrite_each_other() {
  local lines='i=0; while [ $((i += 1)) -le 5000 ]; do echo "$i"; done >>log'
  inside "$lines" --workspace rw &
  await log
  sh -c "$lines"
  wait $!
  prints 10000 grep -cx '[0-9]*' log
}

test_opening_a_name_that_is_being_replaced_never_fails() {
  prints '' python_inside '
import os
def replace():
    with open("new", "w") as file: file.write("whole")
    os.rename("new", "name")
replace()
if os.fork() == 0:
    for _ in range(1000): replace()
    os._exit(0)
while os.waitpid(-1, os.WNOHANG)[0] == 0:
    with open("name") as file: assert file.read() == "whole"'
}

test_host_fifos_and_sockets_are_only_names() {
  mkfifo fifo
  exec 3<>fifo
  echo secret >&3
  local listen='
import socket, subprocess, sys
listener = socket.socket(socket.AF_UNIX)
listener.bind("socket")
listener.listen()
sys.exit(subprocess.call(sys.argv[1:]))'
  prints "b'' refused" python3 -c "$listen" timeout 60 "$binary" 'do' --workspace rw -- python3 -c '
import os, socket
print(os.read(os.open("fifo", os.O_RDONLY | os.O_NONBLOCK), 9), end=" ")
try: socket.socket(socket.AF_UNIX).connect("socket")
except ConnectionRefusedError: print("refused")'
  prints secret head -n1 <&3
}

test_a_tree_of_more_files_than_descriptors() {
  mkdir -p d{1..30}
  touch d{1..30}/f{1..100}
  ulimit -n 512
  local mode
  for mode in cow ro rw; do
    prints 3000 inside 'find . -type f -exec wc -c {} + | grep -c /f' --workspace "$mode"
  done
  inside 'cp -r d1 d2 d3 d4 d5 d6 d7 d8 d9 d10 && rm -r ./*' --workspace rw
  prints '' ls
}

test_running_out_of_descriptors_is_an_error_that_passes() {
  touch f{1..600}
  ulimit -n 512
  prints "ENFILE b''" python_inside '
import errno, os
held = []
try:
    for index in range(1, 601): held.append(os.open(f"f{index}", os.O_RDONLY))
except OSError as error:
    name = errno.errorcode[error.errno]
for fd in held: os.close(fd)
print(name, os.read(os.open("f600", os.O_RDONLY), 1))'
}

test_only_a_directory_gets_a_set_id_bit() {
  inside 'mkdir dir && chmod g+s dir && cp /bin/true file && ! chmod u+s file && ! chmod g+s file' \
    --workspace rw
  prints "$(printf '%s\n' 2755 755)" stat -c %a dir file
}

test_owners_are_the_hosts() {
  touch mine
  prints "$(stat -c %u:%g mine /usr/bin/env)" inside 'stat -c %u:%g mine /usr/bin/env' --workspace rw
  ((EUID == 0)) || return 0
  install -m 600 -o 1234 -g 5678 /dev/null theirs
  prints '1234:5678 text' inside 'echo text >theirs && echo "$(stat -c %u:%g theirs) $(cat theirs)"' \
    --workspace rw
  chmod 777 .
  inside 'mkdir made && ln -s made link && touch made/file' --workspace rw -u 77:88
  prints "$(printf '77:88\n%.0s' 1 2 3)" stat -c %u:%g made link made/file
}

# with_mounts SETUP SCRIPT: runs SCRIPT inside, after SETUP in namespaces of this test's own.
with_mounts() {
  unshare -rmpf --mount-proc sh -c "$1"' && exec "$@"' sh \
    timeout 60 "$binary" 'do' --workspace rw -- sh -c "$2"
}
can_mount() { unshare -rmpf --mount-proc true 2>/dev/null; }

test_a_kernel_interface_in_a_mount_is_empty() {
  can_mount || return 0
  mkdir proc
  prints '' with_mounts 'mount -t proc none proc && test -e proc/1/stat' \
    'ls -A proc && ! test -e proc/1/stat'
}

test_the_files_of_several_host_devices_have_distinct_numbers() {
  can_mount || return 0
  mkdir a b
  prints 4 with_mounts 'mount -t tmpfs none a && mount -t tmpfs none b && touch a/file b/file' \
    'stat -c %i a b a/file b/file | sort -u | wc -l'
}

test_git_and_sqlite_work_on_the_host() {
  git init -q
  inside 'seq 9 >file && git add file &&
    git -c user.name=A -c user.email=a@example.org commit -qm first && git gc -q' --workspace rw
  git fsck --strict
  prints first git log --format=%s
  python_inside '
import os, sqlite3
sqlite3.connect("db").executescript("pragma journal_mode=wal; create table t(n)").connection.close()
for _ in range(4):
    if os.fork() == 0:
        db = sqlite3.connect("db", timeout=50, isolation_level=None)
        for n in range(25): db.execute("insert into t values (?)", (n,))
        os._exit(0)
for _ in range(4): os.wait()'
  prints 'ok 100' python3 -c '
import sqlite3
db = sqlite3.connect("db")
print(*db.execute("pragma integrity_check").fetchone(), *db.execute("select count(*) from t").fetchone())'
}

run_tests
