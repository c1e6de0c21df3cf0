#!/usr/bin/env bash
# Looking up names: through the host's files, and only those that a rule allows.
# shellcheck source=tests/network/harness.sh
source "$(dirname "$0")/harness.sh"

test_a_name_that_is_not_allowed_goes_to_no_resolver() {
  refused EAI_NONAME 'lookup elsewhere.test' --allow-net site.test
  saw_nothing
  but_with '--allow-net elsewhere.test' 198.51.100.20
  saw 'resolver A elsewhere.test' 'resolver AAAA elsewhere.test'
}

test_no_type_of_question_carries_data_out() {
  local actions
  printf -v actions 'ask 198.19.255.1 %s secret.site.test , ' A AAAA NS MX TXT SRV HTTPS ANY
  refused "$(lines NXDOMAIN{,,,,,,} NOTIMP)" "$actions" --allow-net site.test
  saw_nothing
  probe "$actions" --allow-net '*.site.test'
  saw 'resolver '{A,AAAA,NS,MX,TXT,SRV}' secret.site.test'
}

test_letter_case_carries_no_data_out() {
  prints 192.0.2.10 probe 'lookup sItE.TeSt' --allow-net site.test
  saw_only 'resolver A+ site.test'
  ./probe lookup sItE.TeSt
  saw 'resolver A sItE.TeSt'
}

test_a_reverse_lookup_carries_no_data_out() {
  refused EAI_NONAME 'reverse 203.0.113.77' --allow-net site.test --allow-net 203.0.113.0/24
  saw_nothing
  probe 'reverse 203.0.113.77' --network open
  saw 'resolver PTR 77.113.0.203.in-addr.arpa'
}

test_the_guest_cannot_ask_a_resolver_itself() {
  local resolver
  for resolver in 192.0.2.53 10.1.2.53 127.0.0.53; do
    refused ECONNREFUSED "ask $resolver TXT secret.test" --allow-net site.test
    saw_nothing
    prints NXDOMAIN probe "ask $resolver TXT secret.test" --allow-net "$resolver:53"
    saw 'resolver TXT secret.test'
  done
}

test_an_allowed_name_that_does_not_exist() {
  prints EAI_NONAME probe 'lookup missing.wild.test' --allow-net '*.wild.test'
  said_nothing
  saw 'resolver A missing.wild.test'
}

test_an_alias_needs_no_rule_for_its_target() {
  prints "$(lines echoed EAI_NONAME)" probe 'tcp alias.test 7 , lookup site.test' \
    --allow-net alias.test
}

test_a_nameserver_with_a_zone() {
  echo 'nameserver ::1%lo' >"$WORLD/resolv.conf"
  prints 192.0.2.10 probe 'lookup site.test' --allow-net site.test
  said_nothing
}

test_an_answer_too_long_for_a_datagram() {
  prints "$(./probe lookup many.test)" probe 'lookup many.test' --allow-net many.test
}

test_questions_over_tcp() {
  prints echoed probe 'tcp site.test 7' --allow-net site.test -e RES_OPTIONS=use-vc
  refused EAI_NONAME 'lookup elsewhere.test' --allow-net site.test -e RES_OPTIONS=use-vc
  saw_nothing
  but_with '--allow-net elsewhere.test' 198.51.100.20
  saw 'resolver A elsewhere.test'
}

test_wherever_the_hosts_resolver_listens() {
  local resolver
  for resolver in 127.0.0.53 ::1 10.1.2.53 192.0.2.53; do
    echo "nameserver $resolver" >"$WORLD/resolv.conf"
    prints echoed probe 'tcp site.test 7' --allow-net site.test
    saw 'resolver A site.test'
  done
}

test_the_second_resolver_stands_in_for_the_first() {
  lines 'nameserver 127.0.0.54' 'nameserver 127.0.0.53' >"$WORLD/resolv.conf"
  prints echoed probe 'tcp site.test 7' --allow-net site.test
}

test_a_dead_resolver_is_not_a_missing_name() {
  echo 'nameserver 127.0.0.54' >"$WORLD/resolv.conf"
  prints EAI_AGAIN probe 'lookup site.test' --allow-net site.test
}

test_the_search_list_completes_only_names_that_the_user_gave() {
  echo 'search wild.test' >>"$WORLD/resolv.conf"
  refused EAI_NONAME 'lookup a' --allow-net '*.wild.test'
  saw_nothing
  but_with '--allow-net a' 192.0.2.10
  saw 'resolver A a.wild.test'
}

test_the_hosts_file() {
  lines '203.0.113.9 listed.test Nickname' '203.0.113.10 site.test' '10.1.2.3 intranet' \
    >>"$WORLD/hosts"
  prints "$(lines 203.0.113.9 203.0.113.9 echoed)" \
    probe 'lookup listed.test , lookup nickname , tcp site.test 7' \
    --allow-net listed.test --allow-net nickname --allow-net site.test
  saw_only '(connection|bytes) 203.0.113.10:7'

  refused EAI_NONAME 'tcp listed.test 7' --allow-net site.test
  saw_nothing
  but_with '--allow-net listed.test' echoed
  saw 'connection 203.0.113.9:7'
  refused EAI_NONAME 'tcp intranet 7' --allow-net intranet
  saw_nothing
  but_with '--allow-private intranet' echoed
  saw 'connection 10.1.2.3:7'
}

test_the_guests_own_names_stay_inside() {
  prints "$(lines '127.0.0.1 ::1' 127.0.1.1)" probe 'lookup localhost , lookup cordon' \
    --network open
  saw_nothing
  probe 'lookup stranger' --network open
  saw 'resolver A stranger'
}

run_tests
