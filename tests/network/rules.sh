#!/usr/bin/env bash
# What each form of rule allows, and that it allows no more.
# shellcheck source=tests/network/harness.sh
source "$(dirname "$0")/harness.sh"

test_the_default_is_no_network() {
  prints "$(lines ENETUNREACH ENETUNREACH ENETUNREACH ECONNREFUSED)" \
    probe 'tcp 192.0.2.10 7 , udp 192.0.2.10 7 , tcp 2001:db8::10 7 , tcp 127.0.0.1 7'
  exits 7 guest 'curl -s 192.0.2.10'
  said '--allow-net 192.0.2.10:80'
  prints ENETUNREACH probe 'tcp 192.0.2.10 7' --network none
  exits 6 guest 'curl -s site.test'
  said --allow-net
  saw_nothing
  prints "$(lines echoed echoed)" probe 'tcp site.test 7 , udp site.test 7' --network open
  saw 'resolver A site.test' 'bytes 192.0.2.10:7' 'datagram 192.0.2.10:7'
}

test_spellings_of_a_name() {
  local rule
  for rule in site.test SITE.Test site.test. site.test:7 Site.Test.:7 https://site.test \
    'https://SITE.test/a/path?query#fragment' http://site.test.:7/; do
    prints "$(lines echoed echoed EAI_NONAME)" \
      probe 'tcp site.test 7 , tcp sItE.tEsT. 7 , tcp elsewhere.test 7' --allow-net "$rule"
  done
}

test_anything_else_is_refused_with_the_reason() {
  rejects() { refuses 125 "--allow-net '$1': $2" 'do' --allow-net "$1" true; }
  rejects https:// 'there is no name'
  rejects 'two words' 'there is a blank'
  rejects 'a.*.test' 'a * can only be the whole first label'
  rejects site..test 'the name has an empty label'
  rejects site.test:65536 'the port must be'
  rejects 192.0.2.0/33 'after the slash'
  rejects 192.0.2.256 'it is neither a name nor a plain address'
  rejects '[2001:db8::10' 'expected [ADDRESS]'
  refuses 125 --allow-private 'do' --allow-private '*.wild.test' true
  refuses 125 --host-port 'do' --host-port 0 true
  refuses 125 --network 'do' --network some true
}

test_rules_add_up() {
  prints "$(lines echoed echoed echoed)" \
    probe 'tcp site.test 7 , tcp elsewhere.test 7 , tcp 203.0.113.5 7' \
    --allow-net site.test --allow-net elsewhere.test --allow-net 203.0.113.5
  said_nothing
  saw 'bytes 192.0.2.10:7' 'bytes 198.51.100.20:7' 'bytes 203.0.113.5:7'
}

test_a_suffix() {
  prints "$(lines echoed echoed)" probe 'tcp a.wild.test 7 , tcp a.b.wild.test 7' \
    --allow-net '*.WILD.test.'
  local name
  for name in wild.test notwild.test; do
    refused EAI_NONAME "tcp $name 7" --allow-net '*.wild.test'
    saw_nothing
    but_with "--allow-net $name" echoed
    saw "resolver A $name"
  done
}

test_a_name_is_not_a_suffix() {
  refused EAI_NONAME 'tcp a.wild.test 7' --allow-net wild.test
  saw_nothing
  but_with '--allow-net a.wild.test' echoed
  saw 'resolver A a.wild.test'
}

test_a_port() {
  local protocol
  for protocol in tcp udp; do
    refused ECONNREFUSED "$protocol site.test 7" --allow-net site.test:443
    saw_only 'resolver A+ site.test'
    but_with '--allow-net site.test:7' echoed
  done
  saw 'datagram 192.0.2.10:7'
  refused ECONNREFUSED 'tcp 192.0.2.10 7' --allow-net 192.0.2.10:443
  saw_nothing
  but_with '--allow-net 192.0.2.10:7' echoed
  saw 'connection 192.0.2.10:7'
}

test_an_address() {
  refused ECONNREFUSED 'tcp 192.0.2.11 7' --allow-net 192.0.2.10
  saw_nothing
  but_with '--allow-net 192.0.2.11:7' echoed
  saw 'connection 192.0.2.11:7'
  refused ECONNREFUSED 'udp 198.51.100.20 7' --allow-net 192.0.2.10
  saw_nothing
  but_with '--allow-net 198.51.100.20:7' echoed
  saw 'datagram 198.51.100.20:7'
}

test_a_range() {
  prints "$(lines echoed echoed ECONNREFUSED ECONNREFUSED)" \
    probe 'tcp 192.0.2.8 7 , tcp 192.0.2.15 7 , tcp 192.0.2.7 7 , tcp 192.0.2.16 7' \
    --allow-net 192.0.2.8/29
  saw_only '.* 192.0.2.(8|15):7'
  prints "$(lines echoed echoed)" probe 'tcp 192.0.2.7 7 , tcp 192.0.2.16 7' \
    --allow-net 192.0.2.0/24
  saw 'connection 192.0.2.7:7' 'connection 192.0.2.16:7'
}

test_a_name_leads_to_its_own_addresses_only() {
  refused "$(lines 192.0.2.10 ECONNREFUSED)" 'lookup site.test , tcp 198.51.100.20 7' \
    --allow-net site.test
  saw_only 'resolver A+ site.test'
  but_with '--allow-net 198.51.100.20:7' "$(lines 192.0.2.10 echoed)"
  saw 'connection 198.51.100.20:7'
}

test_ipv6() {
  local rule
  prints "$(lines 2001:db8::10 echoed echoed)" \
    probe 'lookup six.test , tcp six.test 7 , udp six.test 7' --allow-net six.test
  saw 'bytes [2001:db8::10]:7' 'datagram [2001:db8::10]:7'
  prints '192.0.2.10 2001:db8::10' probe 'lookup both.test' --allow-net both.test
  for rule in 2001:db8::10 '[2001:DB8::10]:7' 2001:db8::10/124 'http://[2001:db8::10]/'; do
    prints echoed probe 'tcp 2001:db8::10 7' --allow-net "$rule"
    refused ECONNREFUSED 'tcp 2001:db8::20 7' --allow-net "$rule"
    saw_nothing
  done
  but_with '--allow-net [2001:db8::20]:7' echoed
  saw 'connection [2001:db8::20]:7'
}

test_a_mapped_address_is_the_ipv4_one() {
  prints "$(lines echoed ECONNREFUSED)" \
    probe 'tcp ::ffff:192.0.2.10 7 , tcp ::ffff:192.0.2.11 7' --allow-net 192.0.2.10
}

test_datagrams_of_every_size() {
  prints "$(lines echoed echoed echoed)" \
    probe 'udp site.test 7 0 , udp site.test 7 1500 , udp site.test 7 65507' --allow-net site.test
}

# The namespace's own kernel answers pings, and counts them.
echoes() { nstat --ignore --noupdate --zeros IcmpInEchos | awk '/^Icmp/ { print $2 }'; }

test_ping() {
  local before
  before=$(echoes)
  exits 1 guest 'ping -c 1 192.0.2.10' --allow-net elsewhere.test >../listed
  grep Unreachable ../listed
  said '--allow-net 192.0.2.10'
  prints "$before" echoes
  guest 'ping -c 1 site.test && ping -c 1 2001:db8::10' \
    --allow-net site.test --allow-net 2001:db8::10
  prints $((before + 1)) echoes
}

test_the_servers_own_refusal_is_not_cordons() {
  prints "$(lines ECONNREFUSED ECONNREFUSED ECONNRESET)" \
    probe 'tcp site.test 81 , udp site.test 81 , tcp site.test 13' --allow-net site.test
  said_nothing
}

test_a_refusal_is_said_once() {
  probe 'tcp 192.0.2.11 7 , tcp 192.0.2.11 7 , lookup elsewhere.test , lookup elsewhere.test' \
    --allow-net site.test
  prints 2 grep -c . "$top/stderr"
}

run_tests
