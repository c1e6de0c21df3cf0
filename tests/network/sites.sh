#!/usr/bin/env bash
# Two sites share an address, and only one of them is allowed.
# shellcheck source=tests/network/harness.sh
source "$(dirname "$0")/harness.sh"

# The connection is made before the guest names its site, so the server may see that, but no byte.
saw_no_byte() { saw_only 'resolver A+ [a-z]+.test|connection 192.0.2.10:[0-9]+'; }

test_another_sites_hello() {
  local port_and_site
  for port_and_site in '443 neighbour.test' '8443 neighbour.test' '443 neighbour.test 7'; do
    refused ECONNRESET "tls site.test $port_and_site" --allow-net site.test
    saw_no_byte
    said 'site.test.*neighbour.test'
    but_with "--allow-net 192.0.2.10:${port_and_site%% *}" answered
    saw "bytes 192.0.2.10:${port_and_site%% *}" 'hello neighbour.test'
  done
}

test_the_allowed_sites_hello() {
  prints "$(lines answered answered)" \
    probe 'tls site.test 443 SITE.test , tls site.test 443 site.test 7' --allow-net site.test
  said_nothing
}

test_another_sites_request() {
  local request
  for request in /@neighbour.test /@neighbour.test:80 http://neighbour.test/@site.test; do
    refused ECONNRESET "http site.test 80 $request" --allow-net site.test
    saw_no_byte
    said 'site.test.*neighbour.test'
    but_with '--allow-net 192.0.2.10:80' "${request#*@} at 192.0.2.10:80"
    saw 'bytes 192.0.2.10:80'
  done
}

test_both_sites_allowed() {
  prints "$(lines 192.0.2.10 answered {site,neighbour}'.test at 192.0.2.10:80')" \
    probe 'lookup neighbour.test , tls site.test 443 neighbour.test , \
      http site.test 80 /@site.test /@neighbour.test' \
    --allow-net site.test --allow-net neighbour.test
}

test_an_allowed_site_at_anothers_address() {
  refused "$(lines 198.51.100.20 ECONNRESET ECONNRESET)" \
    'lookup elsewhere.test , http site.test 80 /@elsewhere.test , \
      tls site.test 443 elsewhere.test' --allow-net site.test --allow-net elsewhere.test
  saw_no_byte
  probe 'http site.test 80 /@elsewhere.test , tls site.test 443 elsewhere.test' --network open
  saw 'request elsewhere.test /' 'hello elsewhere.test'
}

test_every_request_on_a_connection_is_checked() {
  local requests='http site.test 80 /1@site.test /2@SITE.test.:80 /3@neighbour.test'
  refused "$(lines {site.test,SITE.test.:80}' at 192.0.2.10:80' ECONNRESET)" "$requests" \
    --allow-net site.test
  said neighbour.test
  saw_only 'resolver .*|(connection|bytes) .*|request .* /[12]'
  probe "$requests" --network open
  saw 'request neighbour.test /3'
}

test_a_body_is_not_a_request() {
  printf 'GET / HTTP/1.1\r\nHost: neighbour.test\r\n\r\n' >body
  prints "$(lines 'site.test at 192.0.2.10:80'{,})" \
    guest 'curl -sS --data-binary @body http://site.test/1 http://site.test/2' --allow-net site.test
}

test_curl_is_refused_too() {
  exits 56 guest 'curl -s -H "Host: neighbour.test" http://site.test' --allow-net site.test
  local fronted='curl -sS --cacert ca.pem --connect-to ::site.test: https://neighbour.test'
  exits 35 guest "$fronted" --allow-net site.test
  saw_no_byte
  prints 'neighbour.test at 192.0.2.10:443' guest "$fronted" --network open
  saw 'hello neighbour.test'
}

test_what_would_hide_its_site() {
  refused ECONNREFUSED 'udp site.test 443' --allow-net site.test
  saw_no_byte
  but_with '--allow-net 192.0.2.10:443' echoed
  saw 'datagram 192.0.2.10:443'

  local http2='curl -s --http2-prior-knowledge http://site.test'
  prints failed guest "$http2 || echo failed" --allow-net site.test
  saw_no_byte
  said '--allow-net 192.0.2.10:80'
  guest "$http2 || true" --allow-net site.test --allow-net 192.0.2.10:80
  saw 'bytes 192.0.2.10:80'
}

test_the_webs_ports_take_no_unknown_protocol() {
  local port
  for port in 80 443 8080 8443; do
    refused ECONNRESET "half_close site.test $port 5" --allow-net site.test
    saw_no_byte
    said "cannot be checked.*--allow-net 192.0.2.10:$port"
  done
}

test_a_refusal_that_comes_before_the_half_close() {
  refused ECONNRESET 'half_close site.test 80 5 late' --allow-net site.test
  saw_no_byte
}

test_the_advice_for_a_name_on_the_hosts_loopback() {
  refused ECONNRESET 'http loopback.test 80 /@other.test' --allow-private loopback.test
  but_with '--host-port 80' 'other.test at 127.0.0.1:80'
  refused ECONNREFUSED 'udp loopback.test 443' --allow-private loopback.test
  but_with '--host-port 443' echoed
}

test_other_protocols_pass() {
  prints "$(lines welcome 100000 0)" \
    probe 'greeting site.test 22 , half_close site.test 9 100000 , half_close site.test 9 0' \
    --allow-net site.test
}

run_tests
