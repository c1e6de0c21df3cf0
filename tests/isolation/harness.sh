# shellcheck shell=bash
# shellcheck disable=SC2016,SC2034 # Scripts for the guest are quoted, and the suites use the rest.
# What the suites share. `run` starts each as SUITE TIER HOST PATTERN, in a directory that holds a
# copy of cordon and the tests' programs. A suite ends with run_cases.
set -euo pipefail

tier=$1 host=$2 pattern=$3
top=$PWD
cordon_do=("$top/cordon" "do" --isolation "$tier")
# The process that holds the sentry. The cases call its pid $sentry on every tier.
holder=sentry
[[ $tier != microvm ]] || holder=monitor

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

expect() { [[ $2 == "$3" ]] || fail "$1: expected '$3', got '$2'"; }

# Waits up to 20 seconds for a command to succeed.
eventually() {
  local tries=400
  until "$@"; do
    ((--tries)) || fail "never came true: $*"
    sleep 0.05
  done
}

# Makes ./root, a root file system of busybox and the hostile guest, and ./outside, which is never
# mounted.
make_trees() {
  mkdir -p root/{bin,etc} outside shared
  cp "$(command -v busybox)" "$top/hostile" root/bin
  local name
  for name in $(busybox --list | grep -vx busybox); do ln -s busybox "root/bin/$name"; done
  echo private >outside/secret
}

# inside [OPTION...] SCRIPT
inside() { timeout 200 "${cordon_do[@]}" --rootfs root "${@:1:$#-1}" -- sh -c "${!#}"; }

# All that can be said of some trees but when they were read.
manifest() {
  find "$@" -printf '%p %y %m %U %G %n %s %T@ %C@ %l\n' 2>/dev/null | sort || true
}

status_field() { awk -v name="$2:" '$1 == name { print $2 }' "/proc/$1/status"; }
has_own_filter() { (($(status_field "$1" Seccomp_filters) > $(status_field $$ Seccomp_filters))); }

# start_family [SCRIPT]: starts a sandbox that runs SCRIPT, and then has busy, sleeping and stopped
# guests. Sets launcher, sentry, gofer, gateway and family. No guest uses the port that is allowed.
start_family() {
  "${cordon_do[@]}" --rootfs root -v "$PWD/shared:/shared:rw" --host-port 9 -- sh -c "${1:-}"'
    trap "" HUP TERM
    while :; do :; done &
    setsid sleep 600 &
    sleep 600 & kill -STOP $!
    touch /shared/ready
    sleep 600' >output 2>errors 7<outside &
  launcher=$!
  family=()
  trap '(($? == 0)) || kill -KILL "$launcher" "${family[@]}" 2>/dev/null' EXIT
  eventually test -e shared/ready
  sentry=$(pgrep -P "$launcher" -x "cordon-$holder")
  gofer=$(pgrep -P "$launcher" -x cordon-gofer)
  gateway=$(pgrep -P "$launcher" -x cordon-gateway)
  # It starts beside the guest, and its filter comes last.
  eventually has_own_filter "$gateway"
  mapfile -t family < <(pgrep -s "$sentry,$gofer,$gateway")
  if [[ $tier == seccomp ]]; then
    ((${#family[@]} >= 9)) || fail "only ${#family[@]} processes are in the sandbox's sessions"
  else
    expect "the processes in the sandbox's sessions" "${#family[@]}" 3
  fi
}

# Sets status.
wait_for_launcher() {
  status=0
  wait "$launcher" 2>/dev/null || status=$?
}

# A zombie is the business of whoever inherits it.
none_is_alive() { ! pgrep -s "$sentry,$gofer,$gateway" -r R,S,D,T,t >/dev/null; }
none_exists() { ! pgrep -s "$sentry,$gofer,$gateway" >/dev/null; }

# ends_with STATUS COMMAND...: leaves what it wrote in ./output and ./errors.
ends_with() {
  status=0
  "${@:2}" >output 2>errors || status=$?
  expect "the status of ${*:2}, which said $(cat output errors)" "$status" "$1"
}

# Starts two servers on loopback, and sets allowed and other to their ports. The first answers one
# client in capitals. `expect_only_the_allowed_server_was_reached` ends them.
start_servers() {
  python3 -c '
import os, socket
allowed, other = (socket.create_server(("127.0.0.1", 0)) for _ in range(2))
with open("ports.new", "w") as ports:
    print(allowed.getsockname()[1], other.getsockname()[1], file=ports)
os.rename("ports.new", "ports")
allowed.settimeout(60)
with allowed.accept()[0] as client:
    client.sendall(client.recv(100).upper())
other.setblocking(False)
try:
    other.accept()
    print("the other was reached")
except BlockingIOError:
    pass' >served &
  server=$!
  eventually test -e ports
  read -r allowed other <ports
}

expect_only_the_allowed_server_was_reached() {
  wait "$server"
  expect "the server" "$(<served)" ''
}

if [[ $host == neither || $host == no-namespaces ]]; then
  status=0
  "${cordon_do[@]}" --workspace none -- true 2>errors || status=$?
  if [[ $host == neither ]]; then
    expect "the status" "$status" 125
    expect "the lines of the refusal" "$(grep -c 'neither namespaces .* nor Landlock' errors)" 1
    exit
  fi
  # This host has no Landlock to fall back on.
  if grep -q 'nor Landlock (\(Function not implemented\|Operation not supported\))' errors; then
    exit 77
  fi
fi

run_cases() {
  local name
  for name in $(compgen -A function case_ | grep -e "$pattern" || true); do
    echo "$SECONDS s: ${name#case_}"
    mkdir "$name"
    (
      cd "$name"
      make_trees
      "$name"
      [[ -z $(jobs -rp) ]] || fail "$name left a job running"
    )
  done
}
