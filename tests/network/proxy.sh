#!/usr/bin/env bash
# A company's host: a proxy that wants a password, and an authority of its own.
# shellcheck disable=SC2016 # The sandbox's shell expands these.
# shellcheck source=tests/network/harness.sh
source "$(dirname "$0")/harness.sh"

use_proxy() { export HTTPS_PROXY=http://employee:p%40ss-w0rd@${1:-proxy.test}:3128; }

fetch() { guest "curl -sS --cacert ca.pem $1" "${@:2}"; }

test_connections_go_through_the_proxy() {
  local proxy
  for proxy in proxy.test 10.1.2.8 127.0.0.1 localhost '[::1]'; do
    use_proxy "$proxy"
    prints 'site.test at 192.0.2.10:443' fetch https://site.test --allow-net site.test
    saw 'proxy CONNECT site.test:443 authorized' 'request site.test /'
  done
}

test_the_variable_in_lower_case() {
  https_proxy=http://employee:p%40ss-w0rd@proxy.test:3128/ \
    prints echoed probe 'tcp site.test 7' --allow-net site.test
  saw 'proxy CONNECT site.test:7 authorized'
}

test_a_name_that_only_the_proxy_knows() {
  use_proxy
  prints 'beyond.test at 198.51.100.20:443' fetch https://beyond.test --allow-net beyond.test
  echo 'nameserver 127.0.0.54' >"$WORLD/resolv.conf"
  use_proxy 10.1.2.8
  prints 'beyond.test at 198.51.100.20:443' fetch https://beyond.test --network open
}

test_any_protocol_and_any_address() {
  use_proxy
  prints "$(lines welcome 100000)" \
    probe 'greeting site.test 22 , half_close site.test 9 100000' --allow-net site.test
  prints "$(lines echoed echoed)" probe 'tcp 203.0.113.5 7 , tcp 2001:db8::10 7' --network open
  saw 'proxy CONNECT '{site.test:22,site.test:9,203.0.113.5:7,'[2001:db8::10]:7'}' authorized'
}

test_the_policy_still_holds() {
  use_proxy 10.1.2.8
  refused EAI_NONAME 'tcp elsewhere.test 7' --allow-net site.test
  saw_nothing
  but_with '--allow-net elsewhere.test' echoed
  saw 'proxy CONNECT elsewhere.test:7 authorized'

  refused ECONNREFUSED 'tcp site.test 7' --allow-net site.test:443
  saw_only 'resolver A+ site.test'
  but_with '--allow-net site.test:7' echoed
  saw 'proxy CONNECT site.test:7 authorized'

  refused EAI_NONAME 'tcp private.test 7' --network open
  saw_only 'resolver A+ private.test'
  but_with '--allow-private private.test' echoed
  saw 'connection 10.1.2.3:7'

  refused ECONNRESET 'tls site.test 443 neighbour.test' --allow-net site.test
  saw_only 'resolver A+ site.test|proxy CONNECT site.test:443 authorized|connection .*'
  prints answered probe 'tls site.test 443 neighbour.test' --network open
  saw 'hello neighbour.test'
}

test_a_local_name_is_not_left_to_the_proxy() {
  use_proxy 10.1.2.8
  refused EAI_NONAME 'tcp localhost.localdomain 7' --network open
  saw_only 'resolver .*'
  said '--allow-net localhost.localdomain'
}

test_the_guest_cannot_call_the_proxy_itself() {
  use_proxy
  refused ECONNREFUSED 'tcp 10.1.2.8 3128' --network open
  saw_only 'resolver A+ proxy.test'
  # Even where it may, it does so without the password.
  exits 56 fetch '-x 10.1.2.8:3128 https://site.test' --allow-net 10.1.2.8:3128
  saw 'proxy CONNECT site.test:443 unauthorized'
}

test_the_credentials_stay_outside() {
  use_proxy
  local secret='w0rd\|employee\|ZW1wbG95ZWU6'
  local search="cat /proc/[0-9]*/environ /etc/resolv.conf /etc/hosts | grep -ac '$secret' || true"
  prints 0 guest "$search" --user 0 --allow-net site.test
  prints 1 guest "$search" --user 0 --allow-net site.test -e HTTPS_PROXY
  prints '' guest 'env | grep -i _proxy= || true' --allow-net site.test
  prints 0 guest 'curl -si http://site.test | grep -c mock-proxy || true' --allow-net site.test
  saw 'proxy CONNECT site.test:80 authorized'
}

test_a_wrong_password() {
  export HTTPS_PROXY=http://employee:mistaken@proxy.test:3128
  refused ECONNREFUSED 'tcp site.test 7' --allow-net site.test
  said 407
  exits 1 grep mistaken "$top/stderr"
  saw_only 'resolver .*|proxy CONNECT site.test:7 unauthorized'
  use_proxy
  prints echoed probe 'tcp site.test 7' --allow-net site.test
  saw 'connection 192.0.2.10:7'
}

test_a_dead_proxy_is_not_gone_around() {
  export HTTPS_PROXY=http://10.1.2.8:3129
  refused ECONNREFUSED 'tcp site.test 7' --allow-net site.test
  said proxy
  saw_only 'resolver A+ site.test'
  NO_PROXY=site.test prints echoed probe 'tcp site.test 7' --allow-net site.test
  saw 'connection 192.0.2.10:7'
}

test_a_malformed_variable() {
  export HTTPS_PROXY=http://employee:secret@proxy.test:port
  refuses 125 HTTPS_PROXY 'do' --allow-net site.test true
  exits 1 grep secret "$top/stderr"
  prints unaffected inside 'echo unaffected'
}

test_exceptions() {
  use_proxy 10.1.2.8
  local exceptions
  for exceptions in a.wild.test wild.test .wild.test 'localhost, WILD.test' '*'; do
    NO_PROXY=$exceptions prints echoed probe 'tcp a.wild.test 7' --network open
    saw_only 'resolver .*|(connection|bytes) 192.0.2.10:7'
  done
  NO_PROXY=192.0.2.0/24 prints echoed probe 'tcp 192.0.2.10 7' --network open
  saw_only '(connection|bytes) 192.0.2.10:7'
  NO_PROXY=wild.test,192.0.2.0/24 probe 'tcp notwild.test 7 , tcp 203.0.113.5 7' --network open
  saw 'proxy CONNECT '{notwild.test,203.0.113.5}':7 authorized'
}

test_private_destinations_are_reached_directly() {
  use_proxy 10.1.2.8
  prints "$(lines echoed echoed)" probe 'tcp localhost 7 , tcp 10.1.2.3 7' \
    --host-port 7 --allow-net 10.1.2.3
  saw_only '(connection|bytes) .*'
}

test_the_authority_is_passed_in() {
  mkdir "$HOME/company" "$HOME/hashed"
  mv ca.pem "$HOME/company"
  echo secret >"$HOME/company/beside"
  cp "$HOME/company/ca.pem" "$HOME/hashed"
  openssl rehash "$HOME/hashed"
  local file=$HOME/company/ca.pem page='site.test at 192.0.2.10:443'
  local curl='curl -s https://site.test'
  local python='python3 -c "import urllib.request as r
print(r.urlopen(\"https://site.test\").read().decode())"'
  local node='node -e "https.get(\"https://site.test\", (r) => r.pipe(process.stdout))"'

  exits 60 guest "$curl" --allow-net site.test
  CURL_CA_BUNDLE=$file prints "$page" guest "$curl" --allow-net site.test
  SSL_CERT_FILE=$file prints "$page" guest "$python" --allow-net site.test
  SSL_CERT_DIR=$HOME/hashed prints "$page" guest "$python" --allow-net site.test
  NODE_EXTRA_CA_CERTS=$file prints "$page" guest "$node" --allow-net site.test
  SSL_CERT_FILE=$file prints '' guest 'ls ~/company/beside 2>/dev/null || true' --network open
}

run_tests
