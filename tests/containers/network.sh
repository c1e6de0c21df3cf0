#!/usr/bin/env bash
# network.sh CORDON [PATTERN [TIER]]: a container's network, with no engine.
# shellcheck source=tests/containers/network/harness.sh
source "$(dirname "$0")/network/harness.sh"

# Has the host call the guest, and the guest the host, in every way.
converses() {
  in_background "$talk" serve :: 7000
  start "$talk" serve :: 8000
  prints "$(lines '192.0.2.1 192.0.2.2' 192.0.2.1 192.0.2.1 \
    '2001:db8::1 2001:db8::2' 2001:db8::1 2001:db8::1 '0 1 2' '0 1 2')" \
    "$talk" {tcp,udp,large}' 192.0.2.2 8000' {tcp,udp,large}' 2001:db8::2 8000' \
    'ping 192.0.2.2' 'ping 2001:db8::2'
  prints "$(lines '192.0.2.2 198.51.100.1' 192.0.2.2 192.0.2.2 \
    '2001:db8::2 2001:db8:f::1' 2001:db8::2 2001:db8::2)" \
    in_guest "$talk" 'tcp 198.51.100.1 7000' {udp,large}' 192.0.2.1 7000' \
    'tcp 2001:db8:f::1 7000' {udp,large}' 2001:db8::1 7000'
}

# transfers MEBIBYTES: from the guest, and then to it.
transfers() {
  in_background "$transfer" listen 192.0.2.1 7001 receive "$1"
  local receiver=$!
  start_idle
  in_guest "$transfer" connect 192.0.2.1 7001 send "$1" >/dev/null
  wait "$receiver"
  prints "$(lines listening intact)" cat log

  in_background in_guest "$transfer" listen 192.0.2.2 8001 receive "$1"
  receiver=$!
  "$transfer" connect 192.0.2.2 8001 send "$1" >/dev/null
  wait "$receiver"
  prints "$(lines listening intact)" cat log
}

settings() {
  in_box sh -c 'cat /proc/sys/net/ipv4/ip_local_port_range; ip -4 -oneline address
    tc filter show dev eth0 ingress; tc filter show dev eth0 egress'
}

gateways() { pgrep --count --exact cordon-gateway || true; }

# ---- Only loopback

test_a_new_namespace_needs_no_gateway() {
  in_a_new_network
  start "$talk" serve :: 8000
  prints '::1 ::1' in_guest "$talk" tcp ::1 8000
  prints ENETUNREACH in_guest "$talk" tcp 192.0.2.1 7000
  prints 0 gateways
}

# ---- Frames

test_the_guest_sees_the_interfaces() {
  in_box ip link set eth0 address 02:00:00:00:00:02
  in_box ip route add 203.0.113.0/24 via 192.0.2.9 metric 7
  start_idle
  has_frames
  prints 1 gateways
  in_guest sh -c 'ip address show eth0; ip -4 route; ip -6 route' >seen
  prints "$(lines 1400 02:00:00:00:00:02)" in_guest cat /sys/class/net/eth0/{mtu,address}
  in_guest cat /proc/net/{route,if_inet6} >>seen
  local line
  for line in 'mtu 1400' 'link/ether 02:00:00:00:00:02' 'inet 192.0.2.2/24' 'inet6 2001:db8::2/64' \
    '^default via 192.0.2.1 dev eth0' '^203.0.113.0/24 via 192.0.2.9 dev eth0 .*metric 7' \
    '^192.0.2.0/24 dev eth0' '^default via 2001:db8::1 dev eth0' \
    '^eth0.00000000.010200C0' '^20010db8000000000000000000000002 .* eth0$'; do
    grep -qe "$line" seen || fail "the guest did not see: $line" "$(<seen)"
  done
}

test_frames_go_both_ways() {
  converses
  has_frames
  prints "$(lines '0 1 2' '0 1 2')" in_guest "$talk" ping 198.51.100.1 ping 2001:db8:f::1
  prints "$(lines ECONNREFUSED{,,,})" "$talk" {tcp,udp}' '{192.0.2.2,2001:db8::2}' 8001'
  stop
  said_nothing
}

# As Calico and the like set a pod up.
test_a_router_may_be_only_a_permanent_neighbour() {
  ip link set wire0 address 02:00:00:00:00:01
  lines 'route flush dev eth0' 'route add 203.0.113.1 dev eth0' 'route add default via 203.0.113.1' \
    'neighbour add 203.0.113.1 lladdr 02:00:00:00:00:01 dev eth0' | in_box ip -4 -batch -
  in_background "$talk" serve :: 7000
  prints '192.0.2.2 198.51.100.1' run "$talk" tcp 198.51.100.1 7000
}

test_there_may_be_two_interfaces() {
  wire 1 203.0.113 2001:db8:1
  in_background "$talk" serve :: 7000
  start "$talk" serve :: 8000
  prints "$(lines '192.0.2.2 192.0.2.1' '203.0.113.2 203.0.113.1' '2001:db8:1::2 2001:db8:1::1')" \
    in_guest "$talk" 'tcp '{192.0.2.1,203.0.113.1,2001:db8:1::1}' 7000'
  prints "$(lines '192.0.2.1 192.0.2.2' '203.0.113.1 203.0.113.2' '0 1 2')" \
    "$talk" 'tcp '{192.0.2.2,203.0.113.2}' 8000' ping 203.0.113.2
}

test_the_guest_may_serve_one_of_the_hosts_ports() {
  start "$talk" serve :: 62000
  prints "$(lines '192.0.2.1 192.0.2.2' 192.0.2.1 '2001:db8::1 2001:db8::2' 2001:db8::1)" \
    "$talk" {tcp,udp}' 192.0.2.2 62000' {tcp,udp}' 2001:db8::2 62000'
}

test_the_hosts_stack_can_still_call_out() {
  in_background "$talk" serve :: 7000
  start_idle
  has_frames
  prints "$(lines '192.0.2.2 192.0.2.1' 192.0.2.2 192.0.2.2 \
    '2001:db8::2 2001:db8::1' 2001:db8::2 2001:db8::2 ECONNREFUSED{,})" \
    in_box "$talk" {tcp,udp,large}' 192.0.2.1 7000' {tcp,udp,large}' 2001:db8::1 7000' \
    'udp '{192.0.2.1,2001:db8::1}' 7001'
}

test_a_transfer() {
  transfers 8
  has_frames
}

test_transfers_survive_loss() {
  # Drops a frame if a random number is a multiple of 100. Each frame is one segment.
  local side program='5,32 0 0 4294963256,148 0 0 100,21 0 1 0,6 0 0 2,6 0 0 0'
  ip link set wire0 gso_max_segs 1
  in_box ip link set eth0 gso_max_segs 1
  tc qdisc add dev wire0 clsact
  for side in ingress egress; do tc filter add dev wire0 "$side" bpf da bytecode "$program"; done
  transfers 4
  (($(tc -s qdisc show dev wire0 ingress | sed -n 's/.*dropped \([0-9]*\).*/\1/p') > 20))
}

test_the_guest_reaches_the_engines_resolver_and_no_more_of_the_outer_loopback() {
  start_idle
  in_background in_box "$talk" serve 127.0.0.11 53
  in_background in_box "$talk" serve 127.0.0.1 7000
  prints "$(lines '127.0.0.1 127.0.0.11' 127.0.0.1 ECONNREFUSED)" \
    in_guest "$talk" {tcp,udp}' 127.0.0.11 53' tcp 127.0.0.1 7000
}

test_a_guests_own_dns_server_does_not_hide_the_engines() {
  start "$talk" serve :: 53
  prints "$(lines ECONNREFUSED{,})" in_guest "$talk" {tcp,udp}' 127.0.0.11 53'
  in_background in_box "$talk" serve 127.0.0.11 53
  prints "$(lines '127.0.0.1 127.0.0.11' 127.0.0.1)" in_guest "$talk" {tcp,udp}' 127.0.0.11 53'
}

test_the_outer_loopback_reaches_a_listener_while_it_listens() {
  start_idle
  in_background in_guest "$talk" serve :: 8000
  prints "$(lines '127.0.0.1 127.0.0.1' '::1 ::1')" in_box "$talk" 'tcp '{127.0.0.1,::1}' 8000'
  in_guest pkill --exact python3
  eventually ECONNREFUSED in_box "$talk" tcp 127.0.0.1 8000
}

test_what_is_written_just_before_the_end_arrives() {
  in_box tc qdisc add dev eth0 root tbf rate 50mbit burst 100kb limit 2mb
  in_background "$transfer" listen 192.0.2.1 7001 receive 1
  run "$transfer" connect 192.0.2.1 7001 send 1 >/dev/null
  eventually "$(lines listening intact)" cat log
  said_nothing
}

test_connections_that_are_left_open_are_ended() {
  local script
  for script in : 'sleep 600 & :'; do
    in_background "$transfer" listen 192.0.2.1 7001 receive 0
    run bash -c "exec 3<>/dev/tcp/192.0.2.1/7001; $script"
    eventually "$(lines listening intact)" cat log
  done
}

test_a_peer_that_has_gone_does_not_hold_up_the_end() {
  in_background "$transfer" listen 192.0.2.1 7001 receive 1
  start bash -c "exec 3<>/dev/tcp/192.0.2.1/7001; trap 'echo >&3' TERM; echo; sleep 600 & wait"
  ip address flush dev wire0
  oci kill guest TERM
  wait "$container" || true
  said 'gave up after 2 seconds'
}

test_the_namespace_is_restored() {
  in_box sh -c 'echo 20000 30000 >/proc/sys/net/ipv4/ip_local_port_range'
  local before
  before=$(settings && in_box tc qdisc)
  start_idle
  has_frames
  stop
  [[ $(settings && in_box tc qdisc) == "$before" ]]
  prints "$(lines '0 1 2' ECONNREFUSED)" "$talk" ping 192.0.2.2 tcp 192.0.2.2 8000
}

test_anothers_filter_is_kept() {
  in_box tc qdisc add dev eth0 clsact
  in_box tc filter add dev eth0 ingress prio 5 bpf da bytecode '1,6 0 0 0'
  local before
  before=$(settings)
  start_idle
  has_frames
  stop
  prints "$before" settings
}

test_a_crash_leaves_the_namespace_usable() {
  local before
  before=$(settings)
  start_idle
  kill -KILL "$(oci state guest | sed -n 's/.*"pid": *\([0-9]*\).*/\1/p')"
  wait "$container" || true
  eventually '' in_box ss --packet --no-header
  oci delete --force guest
  [[ $(settings) != "$before" ]]
  converses
  has_frames
  stop
  prints "$before" settings
}

# ---- The gateway

uses_the_gateway() {
  converses
  ! has_frames || fail "the guest has a packet socket"
}

test_a_namespace_with_a_stranger_in_it_is_left_alone() {
  local before
  before=$(settings)
  in_background in_box "$talk" serve 192.0.2.2 7002
  uses_the_gateway
  prints "$before" settings
  prints '192.0.2.1 192.0.2.2' "$talk" tcp 192.0.2.2 7002
  said_nothing
}

test_an_interface_of_another_kind_needs_the_gateway() {
  lines 'tuntap add tunnel mode tun' 'address add 203.0.113.2/24 dev tunnel' 'link set tunnel up' |
    in_box ip -batch -
  uses_the_gateway
}

test_what_frames_would_get_wrong_needs_the_gateway() {
  local change undo
  while IFS='|' read -r change undo; do
    tr ';' '\n' <<<"$change" | in_box ip -batch -
    start_idle </dev/null
    ! has_frames || fail "the guest has a packet socket after: $change"
    stop
    tr ';' '\n' <<<"$undo" | in_box ip -batch -
  done <<'END'
address add 192.0.2.100/32 dev lo|address del 192.0.2.100/32 dev lo
route add 198.51.100.1 dev lo|route del 198.51.100.1 dev lo
link set eth0 arp off|link set eth0 arp on
link add br0 type bridge;link add v0 master br0 type veth peer name v1|link del v0;link del br0
END
  start_idle
  has_frames
}

test_a_router_goes_on_forwarding() {
  wire 1 203.0.113 2001:db8:1
  in_box sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'
  uses_the_gateway
}

test_a_stranger_who_comes_before_start_is_left_alone() {
  bundle sleep 600
  oci create --bundle bundle guest </dev/null &>stderr
  in_background in_box "$talk" serve 192.0.2.2 7002
  oci start guest
  prints '192.0.2.1 192.0.2.2' "$talk" tcp 192.0.2.2 7002
  oci delete --force guest
}

test_a_connected_udp_socket_hears_a_peer_that_speaks_first() {
  on_the_hosts_network
  start_idle
  in_background in_guest python3 -uc "import socket
s = socket.socket(type=socket.SOCK_DGRAM)
s.bind(('127.0.0.1', 9000)); s.connect(('127.0.0.1', 9001)); print('ready'); print(s.recv(9))"
  python3 -c "import socket
s = socket.socket(type=socket.SOCK_DGRAM)
s.bind(('127.0.0.1', 9001)); s.sendto(b'x', ('127.0.0.1', 9000))"
  eventually "$(lines ready "b'x'")" cat log
}

test_a_route_that_refuses_is_obeyed() {
  in_box ip route add prohibit 198.51.100.1
  prints EACCES run "$talk" tcp 198.51.100.1 7000
}

test_a_routing_rule_is_obeyed() {
  in_box ip rule add to 198.51.100.1 prohibit
  prints EACCES run "$talk" tcp 198.51.100.1 7000
}

test_an_interface_that_cannot_be_filtered_needs_the_gateway() {
  in_box tc qdisc add dev eth0 ingress
  local before
  before=$(settings)
  uses_the_gateway
  prints "$before" settings
  said 'goes through the gateway, as Cordon cannot filter eth0'
}

test_on_the_hosts_network() {
  on_the_hosts_network
  in_background "$talk" serve :: 7000
  start "$talk" serve :: 8000
  prints "$(lines '127.0.0.1 127.0.0.1' 127.0.0.1 '::1 ::1' '192.0.2.1 192.0.2.1' 192.0.2.1)" \
    in_guest "$talk" {tcp,udp}' 127.0.0.1 7000' tcp ::1 7000 {tcp,udp}' 192.0.2.1 7000'
  prints "$(lines '127.0.0.1 127.0.0.1' 127.0.0.1 '::1 ::1' '192.0.2.1 192.0.2.1' 192.0.2.1)" \
    "$talk" {tcp,udp}' 127.0.0.1 8000' tcp ::1 8000 {tcp,udp}' 192.0.2.1 8000'
  prints '192.0.2.2 192.0.2.1' in_box "$talk" tcp 192.0.2.1 8000
  prints '0 1 2' in_guest "$talk" ping 192.0.2.2
  prints "$(lines ECONNREFUSED{,})" in_guest "$talk" {tcp,udp}' 127.0.0.1 7001'
  stop
  prints ECONNREFUSED "$talk" tcp 127.0.0.1 8000
  said_nothing
}

test_a_server_on_loopback_is_not_on_the_hosts_other_addresses() {
  on_the_hosts_network
  start "$talk" serve 127.0.0.1 8000
  prints '127.0.0.1 127.0.0.1' "$talk" tcp 127.0.0.1 8000
  prints "$(lines ECONNREFUSED{,})" in_box "$talk" {tcp,udp}' 192.0.2.1 8000'
}

test_the_guest_gets_only_ports_that_the_host_would_give_it() {
  on_the_hosts_network
  in_background "$talk" serve 127.0.0.1 7000
  prints "$(lines 'EADDRINUSE EADDRINUSE' 'bound bound'{,,})" \
    run "$talk" bind :: 7000 bind 192.0.2.1 7000 bind :: 8000 bind :: 80
  said_nothing
  start_idle
  prints 'EACCES EACCES' oci exec --user 1000 guest "$talk" bind :: 80
  stop
  without_capabilities
  prints 'EACCES EACCES' run "$talk" bind :: 80
}

run_tests
