#!/usr/bin/env bash
# The host's loopback and private networks: closed, unless an option names them.
# shellcheck source=tests/network/harness.sh
source "$(dirname "$0")/harness.sh"

test_open_is_every_public_address() {
  prints "$(lines echoed echoed echoed echoed)" \
    probe 'tcp site.test 7 , tcp six.test 7 , tcp 203.0.113.5 7 , udp elsewhere.test 7' \
    --network open
  said_nothing
}

test_private_addresses() {
  local options
  for options in --network=open --allow-net=0.0.0.0/0 --allow-net=site.test; do
    refused ECONNREFUSED 'tcp 10.1.2.3 7' "$options"
    saw_nothing
    but_with '--allow-net 10.1.2.3:7' echoed
    saw 'connection 10.1.2.3:7'
  done
  refused ECONNREFUSED 'udp 10.1.2.3 7' --network open
  saw_nothing
  but_with '--allow-net 10.1.2.3:7' echoed
  saw 'datagram 10.1.2.3:7'
  refused ECONNREFUSED 'tcp ::ffff:10.1.2.3 7' --network open
  saw_nothing
  but_with '--allow-net 10.1.2.3:7' echoed
  saw 'connection 10.1.2.3:7'
  refused ECONNREFUSED 'tcp fd12:3456::3 7' --network open
  saw_nothing
  but_with '--allow-net [fd12:3456::3]:7' echoed
  saw 'connection [fd12:3456::3]:7'
}

test_a_private_range() {
  prints "$(lines echoed echoed)" probe 'tcp 10.1.2.3 7 , tcp fd12:3456::3 7' \
    --allow-net 10.0.0.0/8 --allow-net fd12:3456::/32
}

test_a_private_address_behind_an_allowed_name() {
  local name
  for name in private private6 private-alias loopback; do
    refused EAI_NONAME "tcp $name.test 7" --allow-net "$name.test"
    saw_only "resolver A+ $name.test"
    but_with "--allow-private $name.test" echoed
    journal | grep '^bytes .*:7$'
  done
  for name in private mapped; do
    refused EAI_NONAME "tcp $name.test 7" --network open
    saw_only "resolver A+ $name.test"
    but_with "--allow-private $name.test" echoed
    saw 'connection 10.1.2.3:7'
  done
}

test_a_lookup_does_not_open_the_private_address() {
  refused "$(lines 192.0.2.10 ECONNREFUSED)" 'lookup mixed.test , tcp 10.1.2.3 7' \
    --allow-net mixed.test
  saw_only 'resolver A+ mixed.test'
  but_with '--allow-net 10.1.2.3:7' "$(lines '10.1.2.3 192.0.2.10' echoed)"
  saw 'connection 10.1.2.3:7'
}

test_a_name_may_lead_into_an_allowed_range() {
  prints echoed probe 'tcp private.test 7' --allow-net private.test --allow-net 10.1.2.0/24
}

test_one_private_name_is_no_more_than_that() {
  prints 'private.test at 10.1.2.3:443' guest 'curl -sS --cacert ca.pem https://private.test' \
    --allow-private https://private.test:443/simple/
  refused "$(lines ECONNREFUSED ECONNREFUSED)" 'tcp private.test 7 , tcp 10.1.2.4 443' \
    --allow-private private.test:443
  saw_only 'resolver A+ private.test'
  prints "$(lines echoed echoed)" probe 'tcp private.test 7 , tcp 10.1.2.4 7' \
    --allow-private private.test --allow-net 10.1.2.4
  saw 'connection 10.1.2.3:7' 'connection 10.1.2.4:7'
}

test_the_hosts_loopback_is_not_the_guests() {
  local actions='tcp 127.0.0.1 7 , udp 127.0.0.1 7 , tcp ::1 7 , tcp 0.0.0.0 7' option
  for option in --network=open --allow-net=0.0.0.0/0 --host-port=9; do
    refused "$(lines ECONNREFUSED{,,,})" "$actions" "$option"
    saw_nothing
  done
  prints "$(lines echoed{,,,})" probe "$actions" --host-port 7
  saw 'connection 127.0.0.1:7' 'datagram 127.0.0.1:7' 'connection [::1]:7'
}

test_loopback_given_as_an_address() {
  prints "$(lines echoed ECONNREFUSED)" probe 'tcp 127.0.0.1 7 , tcp 127.0.0.2 7' \
    --allow-net 127.0.0.1:7
  saw_only '.* 127.0.0.1:7'
  prints echoed probe 'tcp 127.0.0.2 7' --allow-net 127.0.0.0/8
  saw 'connection 127.0.0.2:7'
}

test_a_database_on_the_hosts_loopback() {
  cp "$(command -v redis-check-rdb)" redis-server
  ./redis-server --bind 127.0.0.1 --save '' &>"$top/redis" &
  eventually redis-cli set key 'of the host'
  prints "$(lines 'of the host' OK)" \
    guest 'redis-cli get key; redis-cli -h localhost set key "of the guest"' --host-port 6379
  prints 'of the guest' redis-cli get key
}

test_the_guests_own_listener_comes_first() {
  mkdir site
  echo 'of the guest' >site/index.html
  prints "$(lines 'localhost:8080 at 127.0.0.1:8080' 'of the guest')" guest '
    curl -4sS localhost:8080
    busybox httpd -p 127.0.0.1:8080 -h site
    curl -4sS localhost:8080' --host-port 8080
}

run_tests
