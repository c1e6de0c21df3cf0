#!/usr/bin/env bash
# Servers inside, and their real clients outside.
# shellcheck source=tests/network/harness.sh
source "$(dirname "$0")/harness.sh"

# serve ADDRESS OPTION...: a guest whose front page says "inside".
serve() {
  echo inside >index.html
  start "busybox httpd -p $1; echo listening; read -r _" "${@:2}"
  printed listening
}

fetch() { curl -s --max-time 30 "$@"; }

test_nginx() {
  # tools/test unpacks it beside the build, because to install it would start it.
  cp "$(PATH+=:${binary%/*}/unpacked/usr/sbin command -v nginx)" .
  mkdir site
  head -c 20M /dev/urandom >site/large
  seq 1000 >site/small
  start 'cp -r site /tmp; exec ./nginx -e stderr -p . -c nginx.conf' -p 8001:8000 -u 1000
  eventually fetch -f localhost:8001/small
  fetch localhost:8001/large | cmp - site/large
  prints 200000 eval "fetch -Z 'localhost:8001/small?[1-200]' 2>/dev/null | wc -l"
  prints 404 fetch -o /dev/null -w '%{http_code}' localhost:8001/missing
  kill -TERM "$launcher"
  ends "$launcher"
  prints '' cat "$top/output"
}

test_redis() {
  # One program has both names, and its package, unlike the server's, starts no service.
  cp "$(command -v redis-check-rdb)" redis-server
  start './redis-server --save "" --protected-mode no' -p 6380:6379
  printed 'Ready to accept'
  head -c 5M /dev/urandom >value
  prints OK redis-cli -p 6380 -x set key <value
  redis-cli -p 6380 get key | cmp - <(cat value && echo)
  redis-benchmark -p 6380 -c 50 -n 5000 -q incr counter
  prints 5000 redis-cli -p 6380 get counter
  redis-cli -p 6380 shutdown
  ends "$launcher"
}

test_only_loopback_unless_told_otherwise() {
  serve 8000 -p 8001:8000 -p 192.0.2.10:8002:8000 -p 0.0.0.0:8003:8000 -p '[::1]:8004:8000/tcp'
  local address
  for address in 127.0.0.1:8001 192.0.2.10:8002 {127.0.0.1,10.1.2.3}:8003 '[::1]:8004'; do
    prints inside fetch "$address"
  done
  for address in {192.0.2.10,10.1.2.3,127.0.0.2}:8001 127.0.0.1:{8000,8002,8004}; do
    exits 7 fetch "$address"
  done
}

test_a_server_on_the_guests_loopback() {
  serve 127.0.0.1:8000 -p 8001:8000
  prints inside fetch 127.0.0.1:8001
}

test_udp() {
  start './udp-server 9000' -p 9001:9000/udp -p 0.0.0.0:9002:9000/udp
  printed listening
  prints "$(lines echoed{,,} ECONNREFUSED{,})" ./probe udp 127.0.0.1 9001 , \
    udp 127.0.0.1 9001 65507 , udp 192.0.2.10 9002 , udp 192.0.2.10 9001 , tcp 127.0.0.1 9001
}

test_a_port_that_the_guest_does_not_serve() {
  serve 8000 -p 8001:8000 -p 8002:9000
  [[ $(./probe tcp 127.0.0.1 8002) == @(ECONNRESET|EPIPE) ]]
  prints inside fetch 127.0.0.1:8001
}

test_publishing_opens_no_way_out() {
  refused "$(lines ECONNREFUSED EAI_NONAME)" 'tcp 192.0.2.10 7 , tcp site.test 7' -p 8001:8000
  saw_nothing
  probe 'tcp site.test 7' -p 8001:8000 --allow-net site.test
  saw 'resolver A site.test' 'connection 192.0.2.10:7'
}

test_a_port_in_use() {
  refuses 125 'in use' 'do' -p 8080:80 true
  refuses 125 'in use' 'do' -p 7:7/udp true
  refuses 125 192.0.3.1 'do' -p 192.0.3.1:8001:80 true
}

test_the_port_is_free_again_at_once() {
  for _ in 1 2; do
    serve 8000 -p 8001:8000
    prints inside fetch 127.0.0.1:8001
    tell
    ends "$launcher"
    exits 7 fetch 127.0.0.1:8001
  done
}

run_tests
