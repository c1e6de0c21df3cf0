#!/usr/bin/env bash
# With the network off, loopback works, and the usual tools can show it.
# shellcheck disable=SC2016 # The sandbox's shell expands these.
# shellcheck source=tests/network/harness.sh
source "$(dirname "$0")/harness.sh"

test_asyncio() {
  prints "$(lines {127.0.0.1,::1,localhost}' 50' datagram 'Connection refused')" \
    guest 'python3 servers.py'
  said_nothing
}

test_node() {
  prints "$(lines {127.0.0.1,'[::1]',localhost}' 10' '127.0.0.1/8 ::1/128')" \
    guest 'node --no-warnings servers.js'
  said_nothing
}

test_getaddrinfo() {
  prints "$(lines '127.0.0.1 ::1' 127.0.1.1 localhost)" \
    probe 'lookup localhost , lookup cordon , reverse 127.0.0.1'
}

test_ping() {
  local host
  for host in localhost 127.0.0.2 ::1; do
    guest "ping -c 1 $host" | grep ' 1 received'
  done
}

test_ip() {
  prints 'lo UNKNOWN 127.0.0.1/8 ::1/128' guest 'echo $(ip -brief address)'
  guest 'ip address' >../listed
  grep '^1: lo: <LOOPBACK,UP,LOWER_UP>' ../listed
  grep 'inet 127.0.0.1/8 scope host lo' ../listed
  prints '' guest 'ip route'
}

test_ip_with_a_gateway() {
  prints "$(lines lo eth0)" guest 'ip -brief address | cut -d" " -f1' --network open
  prints 'default via 198.19.255.1 dev eth0' guest 'ip route | grep -o "^default.*eth0"' \
    --network open
}

test_ss_and_netstat() {
  cat >list <<'END'
busybox httpd -p 127.0.0.1:8000
exec 3<>/dev/tcp/127.0.0.1/8000 4<>/dev/udp/127.0.0.1/9000
# Until the server has accepted it, the connection counts in the listener's queue.
until ss -Htnp 'sport = :8000' | grep -q busybox; do sleep 0.05; done
{ ss -Htuanp; netstat -tuanp 2>/dev/null; } | tr -s ' '
END
  guest 'bash list' | tee ../listed
  local line client='127.0.0.1:[0-9]+'
  for line in \
    'tcp LISTEN 0 9 127.0.0.1:8000 0.0.0.0:\* users:\(\("busybox",' \
    "tcp ESTAB 0 0 $client 127.0.0.1:8000 users:.*\"bash\",pid=[0-9]+,fd=3" \
    "udp ESTAB 0 0 $client 127.0.0.1:9000 users:.*\"bash\",pid=[0-9]+,fd=4" \
    'tcp 0 0 127.0.0.1:8000 0.0.0.0:\* LISTEN [0-9]+/busybox' \
    "tcp 0 0 $client 127.0.0.1:8000 ESTABLISHED [0-9]+/bash" \
    "udp 0 0 $client 127.0.0.1:9000 ESTABLISHED [0-9]+/bash"; do
    grep -qE "^$line" ../listed || fail "not listed: $line"
  done
}

run_tests
