#!/usr/bin/env bash
# Under dockerd, with the runtime registered by `cordon install`.
# shellcheck disable=SC2016 # The container's shell expands these.
# shellcheck source=tests/engines/common_cases.sh
source "$(dirname "$0")/common_cases.sh"

client=(docker)
runtime=(--runtime=cordon)
# Docker does not tell a missing command from a refused one there.
missing_exec_status=126

remove_containers() { engine ps --all --quiet | xargs -r timeout 60 docker rm --force; }

saw_it_run_out_of_memory() { prints true state "$1" OOMKilled; }

test_one_flag_sandboxes_a_project() {
  mkdir project
  echo source >project/file
  make_image localhost/project:test 'uname -r; cat /work/file; grep CapEff /proc/self/status
    ls /sys/class/net; ! touch /work/new 2>&1' | engine load
  # Before version 23, Docker takes a relative path for the name of a volume.
  engine run --rm --runtime=cordon --network=none --cap-drop=ALL -v "$PWD/project:/work:ro" \
    localhost/project:test >output
  on_runc || mentions cordon head -n 1 output
  prints $'source\nCapEff:\t0000000000000000\nlo\ntouch: /work/new: Read-only file system' \
    tail -n +2 output
}

test_copy_both_ways_while_running() {
  start box "echo inner >/made; cat /etc/group; test ! -e /given && $stubborn"
  engine cp box:/made made
  prints inner cat made
  echo outer >given
  engine cp given box:/given
  engine cp given box:/etc/group
  prints $'outer\nouter' engine exec box cat /given /etc/group
}

test_diff_and_commit() {
  start box "mkdir /new; echo text >/new/file; chown 5:6 /new/file; rm /bin/vi
    echo >>/etc/group; $stubborn"
  engine diff box | sort >changes
  prints $'A /new\nA /new/file\nC /bin\nC /etc\nC /etc/group\nD /bin/vi' cat changes
  engine commit box localhost/changed
  prints $'text\n5:6' run --rm localhost/changed \
    sh -c 'cat /new/file; stat -c %u:%g /new/file; test ! -e /bin/vi'
}

# Docker looks up the pids that the runtime gives it among the host's.
test_top() {
  start box "$stubborn"
  engine top box -o pid | tail -n +2 >pids
  mentions "^ *$(state box Pid) *$" cat pids
  local pid
  while read -r pid; do
    mentions "$(engine inspect --format '{{.Id}}' box)" cat "/proc/$pid/cgroup"
  done <pids
}

# On Linux, pid 1 is the last of its namespace to exit. Docker counts on that, and `docker exec` hangs
# if it hears of the container's end first. That would be a race, so this tries several times.
test_an_exec_ends_before_its_container() {
  local round
  for round in {1..6}; do
    start "box$round" 'echo ready; until [ -e /tmp/go ]; do sleep 0.01; done'
    exits 137 engine exec "box$round" sh -c 'touch /tmp/go; exec sleep 600'
  done
}

test_names_on_a_network() {
  in_background python3 "$here/resolver.py" "$host_address"
  serve_on_host "$host_address:8000"
  engine network create services
  start first "$(web_server one)" --network services
  start second "$(web_server two)" --network services
  mentions '^nameserver 127.0.0.11$' engine exec first cat /etc/resolv.conf
  prints two engine exec first wget -qO- second
  prints one engine exec second wget -qO- first
  eventually prints host engine exec first wget -qO- outside.test:8000
}

# on_tier TIER
on_tier() {
  runtime=("--runtime=cordon-$1")
  start box "$(web_server "$1")" --network=bridge --publish 8080:80 --memory 96m --memory-swap 96m
  prints "$1" tier_on_host
  is_sandboxed engine exec box
  prints "$1" fetch "$host_address:8080"
  exits 137 engine exec box sh -c "$bomb_of_192m"
  # Docker 20.10 says so only of a container that has stopped.
  engine stop --time 0 box
  eventually saw_it_run_out_of_memory box
}

test_tier_seccomp() { needs_cordon && on_tier seccomp; }
test_tier_kvm() { needs_kvm && on_tier kvm; }
test_tier_microvm() { needs_kvm && on_tier microvm; }

register_runtimes() {
  local tier
  if on_runc; then
    mkdir /etc/docker
    echo '{"runtimes": {"cordon": {"path": "/usr/bin/cordon"}}}' >/etc/docker/daemon.json
    return
  fi
  cordon install
  for tier in seccomp kvm microvm; do
    cordon install --runtime "cordon-$tier" --isolation "$tier"
  done
}

add_host_address
start_containerd ''
register_runtimes >/dev/null
dockerd --containerd /run/containerd/containerd.sock &>/var/log/dockerd &
(eventually engine version) || fail "$(</var/log/dockerd)"
make_image "$image" "$stubborn" | engine load >/dev/null
run_tests
