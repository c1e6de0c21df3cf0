#!/usr/bin/env bash
# Several containers in one sandbox.
# shellcheck disable=SC2016 # Scripts for the guest are quoted.
# shellcheck source=tests/containers/harness.sh
source "$(dirname "$0")/harness.sh"

cri() { echo ".annotations += {\"io.kubernetes.cri.container-type\": \"$1\", \"io.kubernetes.cri.sandbox-id\": \"pod\"}"; }

# Prints the edit that has a container share those of pod's namespaces.
sharing() {
  local type
  for type; do
    printf '(.linux.namespaces[] | select(.type == "%s")).path = "/proc/%s/ns/%s" | ' \
      "$type" "$(<"$top/pod.pid")" "${type/network/net}"
  done
  echo .
}

start_pod() { launch pod "$idle" "$(cri sandbox) | .hostname = \"podname\""; }

# member NAME SCRIPT [NAMESPACE...]
member() { launch "$1" "$2" "$(cri container) | $(sharing network ipc uts "${@:3}")"; }

in_container() { cordon exec "$1" sh -c "$2"; }

test_a_pod_shares_localhost_and_shm_but_not_roots_or_pids() {
  start_pod
  member a 'echo served >/index.html; echo memory >/dev/shm/file; httpd -p 127.0.0.1:80 -h /; '"$idle"
  member b "$idle"
  prints 'pod pod' echo "$(state a sandbox)" "$(state b sandbox)"
  prints '' descendants "$(<"$top/a.pid")"
  prints 'served memory podname' in_container b 'echo $(wget -qO- 127.0.0.1) $(cat /dev/shm/file) $(hostname)'
  in_container b '[ ! -e /index.html ] && ! pidof httpd'
  in_container a 'pidof httpd' >/dev/null
}

# The one that may only read comes first, and has a gofer that can do no more.
test_containers_meet_in_a_volumes_sockets_fifos_locks_and_futexes() {
  "${CC:-gcc}" -static -pthread -o meet "$here/meet.c"
  mkfifo fifo
  truncate -s 4096 page
  start_pod
  launch a "$idle" "$(cri container) | .mounts[-1].options += [\"ro\"]"
  member b './meet host >result'" & $idle"
  prints 'socket fifo lock futex' in_container a './meet guest'
  eventually prints woken cat result
  in_container a '! touch new 2>/dev/null'
}

test_a_member_that_fills_the_sandboxs_files_does_not_end_the_pod() {
  ulimit -n 512
  start_pod
  mkdir many && touch many/{1..600}
  launch a 'i=0; while [ $i -lt 600 ]; do
      i=$((i + 1)); command eval "exec $((i + 20))<many/$i" 2>/dev/null || break
    done; echo $i; sleep 600' \
    "$(cri container) | .mounts[-1].options += [\"ro\"]
      | .process.rlimits = [{type: \"RLIMIT_NOFILE\", soft: 9000, hard: 9000}]"
  (($(<"$top/a.out") < 600))
  bundle b true "$(cri container)"
  # The sentry may have a few to spare.
  {
    refuses 255 'too many open files' exec --preserve-fds 6 a true
    refuses 1 'too many open files' create --preserve-fds 6 -b "$top/b" b
  } 3<many/1 4<many/2 5<many/3 6<many/4 7<many/5 8<many/6
  cordon kill a KILL
  eventually in_container pod true
}

test_a_members_output_ends_with_it_even_if_it_is_in_flight() {
  "${CC:-gcc}" -static -pthread -o meet "$here/meet.c"
  start_pod
  bundle a './meet tangle' "$(cri container)"
  cordon run -b "$top/a" a | timeout 30 cat
}

test_a_member_ends_and_restarts_alone_and_leaves_nothing() {
  start_pod
  member b "$idle"
  before=$(pgrep -c -P "$(<"$top/pod.pid")")
  for _ in {1..5}; do
    member a 'sleep 600 & '"$idle"
    cordon kill a KILL
    cordon delete a
  done
  member a "$idle"
  kill -KILL "$(<"$top/a.pid")"
  bundle c true "$(cri container) | .process.args = [\"none\"]"
  refuses 127 'not found' create -b "$top/c" c
  bundle c 'exit 4' "$(cri container)"
  exits 4 cordon run -b "$top/c" c
  eventually prints "$before" pgrep -c -P "$(<"$top/pod.pid")"
  prints alive in_container b 'echo alive'
}

test_a_member_is_paused_alone() {
  start_pod
  for name in a b; do member $name "echo ready; while :; do echo >>$name; sleep 0.01; done"; done
  await a
  cordon pause a
  rm -f a b
  await b
  sleep 0.2
  [[ ! -e a ]]
  cordon resume a
  await a
}

test_a_shared_pid_namespace_has_the_pod_for_pid_1() {
  start_pod
  member a '(nc -l -p 1 & echo $! >orphan); echo $$; exec sleep 600' pid
  member b "$idle" pid
  [[ $(<"$top/a.out") != 1 ]]
  prints 1 in_container b 'awk "/^PPid/ { print \$2 }" /proc/$(cat orphan)/status'
  # It is not shielded, and takes only its own container's processes with it.
  cordon kill a TERM
  becomes a stopped
  eventually prints Z in_container b 'awk "/^State/ { print \$2 }" /proc/$(cat orphan)/status'
}

test_the_end_of_the_sandbox_ends_its_members() {
  start_pod
  bundle a 'echo >ready; exec sleep 600' "$(cri container)"
  cordon run -b "$top/a" a &
  await ready
  cordon delete --force pod
  exits 137 wait $!
  refuses 1 "the pod's sandbox, pod, is not running" run -b "$top/a" a
  nothing_is_left
}

test_sharing_a_network_is_sharing_its_sandbox() {
  launch pod "$idle"
  launch a "$idle" "$(sharing network) | .hostname = \"own\""
  prints 'pod own' echo "$(state a sandbox)" "$(in_container a hostname)"
  refuses 1 'shares the sandbox of pod' update --memory 64m a
  edit a '.linux.resources.cpu.quota = 5000'
  refuses 1 'linux.resources.cpu.quota: the container shares the sandbox of pod' create -b "$top/a" b
  edit a 'del(.linux.resources) | .annotations = {"dev.cordon.isolation": "kvm"}'
  refuses 1 'asks for isolation kvm, but the sandbox of pod has seccomp' create -b "$top/a" b
}

here=$(realpath "$(dirname "$0")")
run_tests
