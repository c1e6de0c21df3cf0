# shellcheck shell=bash
# What network.sh needs beyond the harness of tests/cli. Each test runs in network, mount and pid
# namespaces of its own, which play the host. Beside them is one more network namespace, the box:
#
#   host: wire0 192.0.2.1, 2001:db8::1 ── box: eth0 192.0.2.2, 2001:db8::2
#         lo 198.51.100.1, 2001:db8:f::1, which the box reaches by its default routes
tests=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
# shellcheck source=tests/cli/harness.sh
source "$tests/cli/harness.sh"

talk=$tests/containers/network/talk
transfer=$tests/network/guest/transfer
tier=${3:-seccomp}
namespaces=(unshare --net --mount --pid --fork --kill-child --mount-proc)

if ! grep -qw 4294967295 /proc/self/uid_map || ! "${namespaces[@]}" sh -ec '
  ip link add near type veth peer name far
  tc qdisc add dev near clsact
  tc filter add dev near ingress bpf da bytecode "1,6 0 0 0"' 2>/dev/null; then
  echo "skipped: this needs real root, and a kernel with veth and tc's clsact and bpf"
  exit 77
fi

run_test() {
  # shellcheck disable=SC2016
  env -i PATH=/usr/bin:/bin:/usr/sbin:/sbin "${namespaces[@]}" bash -eEuo pipefail -c "
    $(declare -p binary top tests talk transfer tier; declare -f)"'
    trap "echo failed: \$BASH_COMMAND >&2" ERR
    cd "$top"
    furnish
    "$0"' "$1" || exit
}

lines() { printf '%s\n' "$@"; }

in_box() { nsenter --net="$top/box" "$@"; }

# wire N PREFIX4 PREFIX6: joins the host's wireN to the box's ethN.
wire() {
  ip link add "wire$1" mtu 1400 type veth peer name "eth$1" mtu 1400 netns "$top/box"
  lines "address add $2.1/24 dev wire$1" "address add $3::1/64 dev wire$1 nodad" \
    "link set wire$1 up" | ip -batch -
  lines "address add $2.2/24 dev eth$1" "address add $3::2/64 dev eth$1 nodad" \
    "link set eth$1 up" | in_box ip -batch -
}

furnish() {
  touch box
  unshare --net=box ip link set lo up
  lines 'link set lo up' 'address add 198.51.100.1 dev lo' \
    'address add 2001:db8:f::1 dev lo nodad' | ip -batch -
  echo 0 0 >/proc/sys/net/ipv4/ping_group_range
  wire 0 192.0.2 2001:db8
  lines 'route add default via 192.0.2.1' 'route add default via 2001:db8::1' | in_box ip -batch -
  mkdir -p bundle/root
  ln -s usr/{bin,sbin,lib,lib64} bundle/root
  network=$(printf ', {"type": "network", "path": "%s"}' "$top/box")
  capabilities='"CAP_NET_BIND_SERVICE"'
}

# These change the bundles that follow.
on_the_hosts_network() { network=; }
in_a_new_network() { network=', {"type": "network"}'; }
without_capabilities() { capabilities=; }

oci() { cordon --root "$top/state" "$@"; }

# bundle WORD...: no word may need escaping in JSON.
bundle() {
  local words
  words=$(printf '"%s", ' "$@")
  cat >bundle/config.json <<EOF
{
  "ociVersion": "1.0.2",
  "root": {"path": "root"},
  "process": {
    "args": [${words%, }], "env": ["PATH=/usr/bin:/usr/sbin"], "cwd": "/",
    "user": {"uid": 0, "gid": 0},
    "capabilities": {
      "bounding": [$capabilities], "permitted": [$capabilities], "effective": [$capabilities]
    }
  },
  "mounts": [
    {"destination": "/proc", "type": "proc", "source": "proc"},
    {"destination": "/sys", "type": "sysfs", "source": "sysfs"},
    {"destination": "/usr", "type": "bind", "source": "/usr", "options": ["rbind", "ro"]},
    {"destination": "$tests", "type": "bind", "source": "$tests", "options": ["rbind", "ro"]}
  ],
  "linux": {"namespaces": [{"type": "mount"}, {"type": "pid"}$network]}
}
EOF
}

# run WORD...: a container, from start to end. What Cordon itself says is kept for `said`.
run() {
  bundle "$@"
  oci --debug --isolation "$tier" run --bundle bundle guest 2>stderr || return
}

# start WORD...: leaves a container running, once it has printed something.
start() {
  rm -f output
  run "$@" >output &
  container=$!
  await output
}

start_idle() { start sh -c 'echo ready; exec sleep 600'; }

stop() {
  oci kill guest KILL
  exits 137 wait "$container"
}

in_guest() { oci exec guest "$@"; }

# in_background WORD...: returns once that has printed something, to `log`.
in_background() {
  rm -f log
  "$@" >log &
  await log
}

said() { grep -qe "$1" stderr || fail "cordon did not say: $1"; }
said_nothing() { prints '' cat stderr; }

# Whether the guest has the box's frames.
has_frames() { [[ $(in_box ss --packet --no-header) ]]; }

# eventually EXPECTED COMMAND...
eventually() {
  for _ in {1..600}; do
    [[ $("${@:2}") != "$1" ]] || return 0
    sleep 0.05
  done
  prints "$@"
}
