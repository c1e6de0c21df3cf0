# shellcheck shell=bash
# What the scripts here share. Each is run, as root, as
#   SCRIPT RUNTIME [PATTERN]
# RUNTIME is the path of cordon, or the word runc: a test that runc fails is a wrong test.
here=$(dirname "$0")
[[ $here == /run/source/tests/engines ]] || exec "$here/enclose" "$0" "$@"

# shellcheck source=tests/cli/harness.sh
source "$here/../cli/harness.sh"

# shellcheck disable=SC2034
image=localhost/busybox:test
# An address of the test's own network namespace. It is also the name server in /etc/resolv.conf.
host_address=192.0.2.1

# Scripts for containers.
# shellcheck disable=SC2016,SC2034
{
  polite='trap "echo leaving; exit 3" TERM; trap "exit 4" USR1; echo ready; sleep 600 & wait'
  # Pid 1 gets no signal that it has no handler for.
  stubborn='echo ready; exec sleep 600'
  counter='echo ready; while :; do echo tick >>/work/ticks; sleep 0.02; done'
  holder_of_64m='dd if=/dev/zero bs=64M count=1 | { head -c 1 >/dev/null; echo ready; sleep 600; }'
  # It ends by itself where no limit stops it.
  bomb_of_192m='exec dd if=/dev/zero of=/dev/null bs=192M count=1'
}

on_runc() { [[ $(cordon --version) == runc* ]]; }

exec {log}>&1

# skip REASON: ends a test.
skip() {
  echo "skipped $current_test: $1" >&"$log"
  exit 0
}

needs_cordon() { ! on_runc || skip "it is about Cordon alone"; }

needs_kvm() {
  needs_cordon
  "$here/../with-kvm" true >/dev/null || skip "/dev/kvm cannot be opened"
}

# eventually COMMAND...: until it succeeds. It may be one of the checks that end a test.
eventually() {
  local deadline=$((SECONDS + 30))
  until ("$@") &>/dev/null; do
    ((SECONDS < deadline)) || { "$@" || fail "never succeeded: $*"; return; }
    sleep 0.05
  done
}

# mentions PATTERN COMMAND...: a line of what it prints matches the extended regular expression.
mentions() {
  local actual
  actual=$("${@:2}") || fail "${*:2}" "exited with $?, after printing: $actual"
  grep -qE -e "$1" <<<"$actual" || fail "${*:2}" "expected: $1" "printed:  $actual"
}

# is_sandboxed COMMAND...: COMMAND runs its arguments in a container, and that is under RUNTIME.
is_sandboxed() {
  if on_runc; then prints "$(uname -r)" "$@" uname -r; else mentions cordon "$@" uname -r; fi
}

# make_image NAME SCRIPT: prints an archive that every engine loads. It has busybox, what the
# caller has put in /run/image, and SCRIPT for its default command.
make_image() (
  set -e
  mkdir -p /run/image/{bin,etc,root,tmp}
  cd /run/image
  if [[ ! -e bin/busybox ]]; then
    chmod 1777 tmp
    cp /usr/bin/busybox bin
    for applet in $(busybox --list); do [[ $applet == busybox ]] || ln -s busybox "bin/$applet"; done
    printf '%s\n' root:x:0:0::/root:/bin/sh guest:x:1000:1000::/tmp:/bin/sh >etc/passwd
    printf '%s\n' root:x:0: guest:x:1000: extra:x:2000:guest >etc/group
  fi
  cd "$(mktemp -d)"
  tar -cf layer.tar -C /run/image .
  read -r digest _ < <(sha256sum layer.tar)
  jq -n --arg script "$2" --arg layer "sha256:$digest" '{architecture: "amd64", os: "linux",
    config: {Env: ["PATH=/bin"], Cmd: ["sh", "-c", $script]}, history: [{}],
    rootfs: {type: "layers", diff_ids: [$layer]}}' >config.json
  jq -n --arg name "$1" '[{Config: "config.json", RepoTags: [$name], Layers: ["layer.tar"]}]' \
    >manifest.json
  tar -c config.json layer.tar manifest.json
)

add_host_address() {
  ip link add host0 type bridge
  ip address add "$host_address/24" dev host0
  ip link set host0 up
}

# in_background COMMAND...: until the end of the test.
in_background() {
  "$@" >>"$top/stderr" 2>&1 &
  helpers+=($!)
}

fetch() { curl --silent --show-error --fail --max-time 10 "$1"; }

# on_a_terminal COMMAND...: holds a dialogue with the shell that COMMAND starts.
on_a_terminal() { timeout 120 python3 "$here/terminal.py" "$@"; }

# start_containerd SETTINGS: with that TOML, or without CRI if it is empty.
start_containerd() {
  local unused='"io.containerd.internal.v1.opt"'
  [[ -n $1 ]] || unused+=', "io.containerd.grpc.v1.cri"'
  mkdir /etc/containerd
  printf '%s\n' 'version = 2' "disabled_plugins = [$unused]" "$1" >/etc/containerd/config.toml
  containerd &>/var/log/containerd &
  eventually test -S /run/containerd/containerd.sock
}

# Prints the tier of the one sandbox that is running, as the host sees it.
tier_on_host() {
  local pid
  for pid in $(pgrep '^cordon'); do
    if [[ -n $(find "/proc/$pid/fd" -lname anon_inode:kvm-vm) ]]; then
      if [[ $(<"/proc/$pid/comm") == cordon-monitor ]]; then echo microvm; else echo kvm; fi
    fi
  done
  ! pgrep -x cordon-guest >/dev/null || echo seccomp
}

# The $counter of a container that has the current directory as /work.
is_counting() {
  rm -f ticks
  await ticks
}

is_not_counting() {
  cp ticks ticks.before
  sleep 0.5
  cmp ticks ticks.before
}

# serve_on_host ADDRESS:PORT: a web server whose front page says "host".
serve_on_host() {
  mkdir "$top/site"
  echo host >"$top/site/index.html"
  in_background busybox httpd -f -p "$1" -h "$top/site"
  eventually fetch "$1"
}

# web_server TEXT [ADDRESS:PORT]: prints the script of one whose front page says TEXT.
web_server() {
  echo "mkdir /site; echo $1 >/site/index.html; httpd -p ${2:-80} -h /site; $stubborn"
}

# Only the test's own processes are in this pid namespace. Those left would fail every later test.
no_sandbox_is_left() {
  (eventually exits 1 pgrep --list-name '^cordon') && return
  pgrep '^cordon' | xargs -r kill -KILL
  exit 1
}

# The script defines remove_containers.
finish_test() {
  ((${#helpers[@]} == 0)) || kill "${helpers[@]}" 2>/dev/null || true
  remove_containers >/dev/null
  no_sandbox_is_left
}

# In place of that of tests/cli, since the environment is bare already.
run_test() {
  current_test=$1 helpers=()
  trap finish_test EXIT
  chmod 755 "$top"
  mkdir -m 777 "$top/work"
  cd "$top/work"
  "$1"
}
