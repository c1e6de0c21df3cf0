#!/usr/bin/env bash
# What --pcap records.
# shellcheck disable=SC2016 # awk expands these.
# shellcheck source=tests/network/harness.sh
source "$(dirname "$0")/harness.sh"

guest4=198.19.255.2

# record ACTIONS [OPTION...]
record() { probe "$@" --pcap ../capture; }

# Bare acknowledgements depend on timing.
packets() { "$here/read-pcap" "${1:-../capture}" | sed '/ ack$/d'; }

test_loopback_datagrams() {
  prints "$(lines ECONNREFUSED ECONNREFUSED)" record 'udp 127.0.0.2 9 , udp ::1 9 65487'
  prints "$(lines '127.0.0.1.* > 127.0.0.2.9 udp 5' '127.0.0.2 > 127.0.0.1 unreachable 3 port 9' \
    '::1.* > ::1.9 udp 65487' '::1 > ::1 unreachable 4 port 9')" packets
  said_nothing
}

test_loopback_ping_and_refusal() {
  guest 'ping -nc 1 127.0.0.1; ping -nc 1 ::1; ./probe tcp ::1 9' --pcap ../capture
  prints "$(lines '127.0.0.1 > 127.0.0.1 p'{i,o}ng '::1 > ::1 p'{i,o}ng \
    '::1.* > ::1.9 syn' '::1.9 > ::1.* reset')" packets
}

test_loopback_stream() {
  guest 'head -c 3M /dev/urandom >/tmp/file; busybox httpd -p 127.0.0.1:80 -h /tmp
    curl -si 127.0.0.1/file | wc -c' --pcap ../capture >../size
  packets >../packets
  prints "$(<../size)" awk '/^127.0.0.1.80 .* data/ { sum += $NF } END { print sum }' ../packets
  prints 2 grep -c syn ../packets
}

test_outside() {
  local out="$guest4.* > 192.0.2.10.7" back="192.0.2.10.7 > $guest4.*"
  prints "$(lines echoed echoed)" record 'udp 192.0.2.10 7 , tcp 192.0.2.10 7' --allow-net 192.0.2.10
  # The server's FIN may come after the command has ended.
  prints "$(lines {"$out","$back"}' udp 5' {"$out","$back"}' syn' {"$out","$back"}' data 7' "$out fin")" \
    eval 'packets | sed -n 1,7p'
}

test_lookup_and_ping() {
  guest './probe ask 198.19.255.1 A site.test; ping -nc 1 192.0.2.10' --network open --pcap ../capture
  prints "$(lines "$guest4.* > 198.19.255.1.53 udp 27" "198.19.255.1.53 > $guest4.* udp 43" \
    "$guest4 > 192.0.2.10 ping" "192.0.2.10 > $guest4 pong")" packets
}

test_what_the_policy_refuses() {
  record 'tcp 192.0.2.20 7 , udp 192.0.2.20 7' --allow-net 192.0.2.10
  prints "$(lines "$guest4.* > 192.0.2.20.7 syn" "192.0.2.20.7 > $guest4.* reset" \
    "$guest4.* > 192.0.2.20.7 udp 5" "192.0.2.20 > $guest4 unreachable 3 port 7")" packets
}

test_where_the_host_has_no_route() {
  local guest6=fd63:6f72:646e::2
  prints ENETUNREACH record 'tcp 2001:db8::99 7' --network open
  prints "$(lines "$guest6.* > 2001:db8::99.7 syn" "2001:db8::99 > $guest6 unreachable 0 port 7")" packets
}

test_published_port() {
  start 'busybox httpd -p 127.0.0.1:80; echo listening; read -r _' -p 8001:80 --pcap ../capture
  printed listening
  curl -s localhost:8001
  tell
  ends "$launcher"
  prints "$(lines '127.0.0.1.* > 127.0.0.1.80 syn' '127.0.0.1.80 > 127.0.0.1.* syn')" \
    eval 'packets | sed -n 1,2p'
}

test_the_file_is_replaced_and_hidden() {
  seq 1000 >capture
  guest '! cat capture && ! echo >capture' --workspace rw --pcap capture
  prints 24 stat -c %s capture
}

test_the_limit() {
  prints 40 eval "record '$(printf 'udp ::1 9 60000 , %.0s' {1..40})' --record-limit 1m | wc -l"
  said 'the capture in .*/capture stopped at its limit of 1'
  prints 34 eval 'packets | wc -l'
}

test_a_pipe_has_no_limit() {
  probe 'udp ::1 9 60000 , udp ::1 9 60000' --record-limit 1k --pcap /dev/fd/3 3>&1 >/dev/null |
    packets /dev/stdin >../packets
  prints 2 grep -c 'udp 60000' ../packets
}

test_a_descriptor_is_hidden_and_not_truncated() {
  echo earlier >log
  # shellcheck disable=SC2094 # The command only looks for it.
  cordon 'do' --pcap /dev/stderr test ! -e log 2>>log
  prints earlier head -1 log
  prints $((8 + 24)) stat -c %s log
}

test_the_file_is_not_shared() {
  echo earlier >file
  refuses 125 '--audit names the same file' 'do' --pcap file --audit ./file true
  refuses 125 '--strace-file names the same file' 'do' --pcap file --strace-file file true
  refuses 125 '--strace-file names the same file' 'do' --pcap new --strace-file new true
  prints earlier cat file
}

test_a_forgotten_file_loses_nothing() {
  script s.sh 'echo precious'
  refuses 127 'not found' 'do' --pcap ./s.sh argument
  prints 'echo precious' cat s.sh
}

test_a_pipe() {
  probe 'tcp ::1 9' --pcap /dev/fd/3 3>&1 >/dev/null | packets /dev/stdin >../packets
  prints 2 grep -c ::1 ../packets
}

test_a_failed_write() {
  local pipe reader
  mkfifo ../capture
  exec {pipe}<>../capture
  head -c 24 <&"$pipe" >/dev/null &
  reader=$!
  exec {pipe}<&-
  start 'read -r _; ./probe tcp ::1 9 , tcp ::1 9' --pcap ../capture
  ends "$reader"
  tell
  exits 125 wait "$launcher"
  said 'the capture in .*/capture is incomplete: Broken pipe'
  prints 2 grep -c ECONNREFUSED "$top/output"
}

test_a_bad_file() {
  local run=(--workspace rw touch ran)
  mkdir directory
  mkfifo fifo
  ln -s .. outside
  refuses 125 "missing/file': No such file" 'do' --pcap missing/file "${run[@]}"
  refuses 125 'Is a directory' 'do' --pcap directory "${run[@]}"
  refuses 125 'nothing reads it' 'do' --pcap fifo "${run[@]}"
  refuses 125 'name a regular file or a pipe' 'do' --pcap /dev/null "${run[@]}"
  refuses 125 'is a link to' 'do' --pcap outside/file "${run[@]}"
  refuses 125 'name a file or a pipe' 'do' --pcap - "${run[@]}"
  [[ ! -e ran && ! -e ../file ]]
}

run_tests
