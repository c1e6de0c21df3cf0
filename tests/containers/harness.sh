# shellcheck shell=bash
# Containers from hand-made bundles, with no engine. The scripts are run as those of tests/cli are.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"

cordon() { timeout -k 5 60 "$binary" --root "$top/state" "$@"; }

if ((EUID == 0)) && ! unshare --net true || ((EUID != 0)) && ! unshare --user --net true; then
  echo "skipped: this machine allows no namespaces"
  exit 77
fi 2>/dev/null

exec {log}>&1

# skip REASON: ends a test.
skip() {
  echo "skipped $current_test: $1" >&"$log"
  exit 0
}

needs_root() { ((EUID == 0)) || skip "it needs root"; }

# bundle NAME SCRIPT [EDIT]: a directory with BusyBox for a root, and the current directory as /work.
# EDIT is a filter for jq. The container has the same name, unless a test says otherwise.
bundle() {
  local applet
  mkdir -p "$top/$1/rootfs/"{bin,etc}
  cp /usr/bin/busybox "$top/$1/rootfs/bin"
  for applet in sh true sleep; do ln -sf busybox "$top/$1/rootfs/bin/$applet"; done
  printf '%s\n' root:x:0:0::/root:/bin/sh guest:x:1000:1000::/home/guest:/bin/sh \
    >"$top/$1/rootfs/etc/passwd"
  rm -f "$top/$1/config.json"
  cordon spec --bundle "$top/$1"
  # shellcheck disable=SC2016
  edit "$1" --arg script "$2" '.process.terminal = false | .process.args = ["sh", "-c", $script]
    | .root.readonly = false | .process.cwd = "/work"
    | .mounts += [{destination: "/work", source: "\($top)/work", options: ["rbind"]}]'
  edit "$1" "${3:-.}"
}

# edit NAME ARGUMENT...: passes its config.json through jq.
edit() {
  jq --arg top "$top" "${@:2}" "$top/$1/config.json" >"$top/next.json"
  mv "$top/next.json" "$top/$1/config.json"
}

# run SCRIPT [EDIT]
run() {
  bundle one "$@"
  cordon run --bundle "$top/one" one
}

# create NAME SCRIPT [EDIT]: its output goes to NAME.out.
create() {
  bundle "$@"
  cordon create --bundle "$top/$1" --pid-file "$top/$1.pid" "$1" >"$top/$1.out" 2>&1 ||
    fail "cannot create $1:" "$(<"$top/$1.out")"
}

# launch NAME SCRIPT [EDIT]: returns once the script has printed something.
launch() {
  create "$@"
  cordon start "$1"
  await "$top/$1.out"
}

# shellcheck disable=SC2034
idle='echo ready; exec sleep 600'

state() { cordon state "$1" | jq -r ".$2"; }

# eventually COMMAND...: until it succeeds. It may be one of the checks that end a test.
eventually() {
  for _ in {1..600}; do
    ! ("$@") &>/dev/null || return 0
    sleep 0.05
  done
  "$@"
}

becomes() { eventually prints "$2" state "$1" status; }

# The processes of this test's containers. Roles have no command line, but are in a deputy's tree.
deputies() { pgrep -f -- "--root $top/state " || true; }

# descendants PID
descendants() {
  local child
  for child in $(pgrep -P "$1" || true); do
    echo "$child"
    descendants "$child"
  done
}

# have_ended PID...: zombies count as ended, since they are their adopter's to reap.
have_ended() {
  local pid
  for pid; do
    [[ $pid == +([0-9]) ]] && ! grep -qs '^State:.[^Z]' "/proc/$pid/status" || return 1
  done
}

nothing_is_left() {
  prints '' ls -A "$top/state"
  eventually prints '' deputies
}

remove_containers() {
  local id
  for id in $(cordon list --quiet); do cordon delete --force "$id"; done
}

eval "plain_$(declare -f run_test)"
run_test() {
  current_test=$1
  trap remove_containers EXIT
  mkdir -m 700 "$top/state"
  plain_run_test "$1"
}
