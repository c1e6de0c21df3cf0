#!/usr/bin/env bash
# The network's options, the files and variables that come with them, and what Cordon says of it.
# Traffic is for tests/network.
# shellcheck disable=SC2016 # The guest's shell expands these.

# In a namespace with no interface up, nothing can leave, whatever Cordon does.
if [[ ${IS_CUT_OFF:-} != yes ]]; then
  for flags in -n -rn; do
    if unshare "$flags" true 2>/dev/null; then IS_CUT_OFF=yes exec unshare "$flags" "$0" "$@"; fi
  done
  echo 'skipped: this host grants no network namespace'
  exit 77
fi
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

make_root() {
  mkdir -p "$top"/root/{bin,etc}
  cp "$(command -v busybox)" "$top/root/bin"
  local applet
  for applet in sh cat; do ln -s busybox "$top/root/bin/$applet"; done
}

# pem LABEL BODY
pem() { printf -- '-----BEGIN %s-----\n%s\n-----END %s-----\n' "$1" "$2" "$1"; }

# says TEXT SCRIPT [OPTION...]: all that is on stderr, when bash runs SCRIPT with its own closed.
says() {
  cordon 'do' "${@:3}" -- bash -c "exec 2>/dev/null; $2" 2>"$top/stderr" || true
  prints "$1" cat "$top/stderr"
}

test_mistakes_in_options() {
  refuses 125 "--allow-net '*': to allow every" 'do' --allow-net '*' true
  refuses 125 "'https://...@a.test:0/': the port" 'do' --allow-net https://ada:pw@a.test:0/ true
  refuses 125 'contradicts' 'do' --network none --host-port 80 true
  refuses 125 'never shares' 'do' --net=host true
  refuses 125 '-p 80:80' 'do' -p 80 true
  export HTTPS_PROXY=socks5://proxy.test
  refuses 125 'HTTPS_PROXY: a SOCKS' 'do' --network open true
  cordon 'do' true
}

test_resolv_conf_is_cordons_own() {
  make_root
  ln -s /run/resolve/stub.conf "$top/root/etc/resolv.conf"
  prints 'nameserver 198.19.255.1' inside 'cat /etc/resolv.conf' --allow-net a.test --read-only
  prints $'nameserver 198.19.255.1\nhosts: files dns' \
    inside 'cat /etc/resolv.conf /etc/nsswitch.conf' --allow-net a.test --rootfs ../root
  prints resolv.conf ls "$top/root/etc"
  exits 1 inside 'grep -E "nameserver|search|domain" /etc/resolv.conf'
}

test_the_proxy_is_not_the_guests_business() {
  export HTTPS_PROXY=http://ada:pw@proxy.test:3128 no_proxy=a.test
  exits 1 inside 'env | grep -i proxy' --allow-net a.test
}

test_the_systems_certificates_are_there() {
  local sum='cat /etc/ssl/certs/*.0 /etc/ssl/certs/ca-certificates.crt | cksum'
  [[ -s /etc/ssl/certs/ca-certificates.crt ]]
  prints "$(sh -c "$sum")" inside "$sum"
}

test_certificates_come_read_only_and_without_keys() {
  make_root
  mkdir "$HOME/ca"
  { pem CERTIFICATE AAAA && pem 'PRIVATE KEY' BBBB; } >"$HOME/ca/5ed36f99.0"
  pem 'PRIVATE KEY' CCCC >"$HOME/ca/key.pem"
  export SSL_CERT_FILE=$HOME/ca/5ed36f99.0 SSL_CERT_DIR=$HOME/ca
  local root
  for root in --user=0 --rootfs=../root; do
    prints "$(pem CERTIFICATE AAAA && pem CERTIFICATE AAAA)" \
      inside '! echo >>$SSL_CERT_FILE && cat $SSL_CERT_FILE $SSL_CERT_DIR/*' --network open "$root"
  done
  prints '' inside 'echo $SSL_CERT_FILE$SSL_CERT_DIR'
}

test_a_refusal_is_said_once_with_its_cure() {
  says 'cordon: refused to look up b.test; to allow it, add --allow-net b.test' \
    'getent ahosts b.test; getent ahosts B.test.' --allow-net a.test
  says 'cordon: refused a connection to 192.0.2.1:80; to allow it, add --allow-net 192.0.2.1:80' \
    'echo >/dev/tcp/192.0.2.1/80; echo >/dev/tcp/192.0.2.1/80' --allow-net a.test
}

test_the_network_is_said_to_be_off_only_after_a_failure_that_it_may_explain() {
  local off='cordon: the network is off; if the command needs'
  says "$off it, add --allow-net HOST or --network open" 'getent ahosts a.test'
  says "$off 192.0.2.1:80, add --network open or --allow-net 192.0.2.1:80" \
    'echo >/dev/tcp/192.0.2.1/80; echo >/dev/tcp/192.0.2.2/80'
  says '' 'echo >/dev/tcp/192.0.2.1/80; true'
  says '' 'getent ahosts localhost; echo >/dev/tcp/127.0.0.1/80'
}

run_tests
