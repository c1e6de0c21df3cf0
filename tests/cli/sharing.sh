#!/usr/bin/env bash
# What a guest learns of a host mount beyond its files' contents, and what it cannot undo there.
# shellcheck disable=SC2016 # The sandbox's shell expands these.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

# hears ON_HOST [OPTION...]: what a watch on the guest's $WATCHED reports, until "end" is made in
# the workspace. The guest runs $FIRST once it is watching.
# shellcheck disable=SC2094 # That is how the guest tells the host.
hears() {
  rm -f "$top/ready"
  { await "$top/ready" && sh -c "$1 && mkdir end"; } | cordon 'do' "${@:2}" -- python3 -c '
import ctypes, os, struct, sys
kinds = {2: "modify", 0x40: "from", 0x80: "to", 0x100: "create", 0x200: "delete", 0x400: "gone"}
libc = ctypes.CDLL(None)
events = open(libc.inotify_init(), "rb")
watched = os.environb.get(b"WATCHED", b".")
if os.path.isfile(watched): open(watched).close()
for path in b".", watched:
    watch = libc.inotify_add_watch(events.fileno(), path, sum(kinds))
os.system(os.environ.get("FIRST", ""))
print(file=sys.stderr, flush=True)
while True:
    source, mask, _, size = struct.unpack("iIII", events.read(16))
    name = events.read(size).rstrip(b"\0").decode()
    if name == "end": break
    if source == watch and mask & 0xfff: print(kinds[mask & 0xfff], name or "itself")' 2>"$top/ready"
  rmdir end
}

test_files_that_are_opened_ahead_are_the_right_ones() {
  local number
  mkdir -p many/25.d
  for number in {10..69}; do echo "$number" | tee "many/25.d/$number" >"many/$number"; done
  echo secret >many/30.pem
  prints "$(seq 10 69 | sed p)" inside 'grep -rH . many | sed -E "s|.*/(..):\1$|\1|" | sort' --hide '*.pem'
}

test_host_edits_reach_inotify() {
  local mode
  for mode in rw ro; do
    prints $'create a\nmodify a\nfrom a\nto b\ndelete b' hears 'echo text >a && mv a b && rm b' \
      --workspace "$mode"
  done
}

test_the_guests_own_changes_of_names_are_heard_once() {
  prints $'create a\nfrom a\nto b\ndelete b' hears 'rmdir b' --workspace rw -e 'FIRST=mkdir a; mv a b'
}

test_hidden_names_do_not_reach_inotify() {
  prints 'create shown' hears 'touch .env shown && mkdir .ssh && rm .env' --workspace rw
}

test_a_file_that_was_read_reports_that_the_host_replaced_it() {
  touch file
  prints $'modify itself\ngone itself' hears 'echo >>file && touch new && mv new file' \
    --workspace rw -e WATCHED=file
}

test_a_watch_follows_the_guests_rename_and_the_rules_of_its_new_place() {
  mkdir -p old/inner
  prints 'create shown' hears 'mkdir new/inner/key new/inner/shown' --workspace rw \
    --hide 'new/*/key' -e WATCHED=old/inner -e 'FIRST=mv old new'
}

test_a_directory_that_the_host_moves_out_of_sight_tells_no_names() {
  local place
  for place in .ssh "$top/away"; do
    mkdir watched
    prints '' hears "mv watched $place && touch $place/secret" --workspace rw -e WATCHED=watched
  done
}

xattrs() {
  "${@:2}" python3 -c "import os
try: $1
except OSError as error: print(error.strerror)"
}

test_users_extended_attributes_cross_and_follow_the_mount() {
  touch file
  local get='print(os.getxattr("file", "user.a").decode())'
  local set='os.setxattr("file", "user.a", b"guest")'
  xattrs 'os.setxattr("file", "user.a", b"host")'
  prints host xattrs "$get" cordon 'do'
  prints guest xattrs "$set; $get" cordon 'do'
  prints 'Read-only file system' xattrs "$set" cordon 'do' --workspace ro
  prints host xattrs "$get"
  prints '' xattrs "$set" cordon 'do' --workspace rw
  prints guest xattrs "$get"
}

test_other_extended_attributes_never_reach_the_host() {
  touch file
  local name
  for name in trusted.a security.capability system.posix_acl_access; do
    prints 'Operation not supported' xattrs "os.setxattr('file', '$name', b'x')" \
      cordon 'do' --workspace rw -u 0:0 --cap-add ALL
  done
  prints '[]' xattrs 'print([n for n in os.listxattr("file") if n != "security.selinux"])'
}

test_root_cannot_undo_the_launchers_mounts() {
  mkdir cover "$top/data"
  touch cover/under "$top/data/shown"
  prints $'refused\nrefused\nrefused\nshown' inside '
    exec 2>/dev/null
    umount -l cover || echo refused
    mount -o remount,bind,rw cover || echo refused
    mkdir /tmp/copy && mount --bind . /tmp/copy || echo refused
    touch cover/new; ls cover' -u 0:0 --cap-add ALL -v "$top/data:$PWD/cover:ro"
}

test_a_rename_into_a_bind_does_not_shed_a_read_only_mount() {
  mkdir -p outer/guarded other
  prints refused inside 'mkdir /tmp/copy && mount --bind other /tmp/copy && mv outer renamed &&
    python3 -c "import os; os.rename(\"renamed\", \"other/outer\")" 2>/dev/null || echo refused' \
    -u 0:0 --cap-add ALL --workspace rw -v "$PWD/outer/guarded:$PWD/outer/guarded:ro"
  prints $'other\nrenamed' ls
}

test_a_protected_file_keeps_its_extended_attributes() {
  touch file
  prints 'Read-only file system' xattrs 'os.setxattr("file", "user.a", b"guest")' \
    cordon 'do' --workspace rw --protect file 2>/dev/null
}

test_no_mount_looks_like_a_network_file_system() {
  local mode
  for mode in rw ro cow; do
    inside 'stat -f -c %T . /usr; findmnt -no FSTYPE' --workspace "$mode" >"$top/types"
    [[ -s $top/types ]]
    exits 1 grep -E '9p|v9fs|nfs|fuse|cifs|smb|virtiofs' "$top/types"
  done
}

run_tests
