#!/usr/bin/env bash
# Long streams, slow readers and many connections.
# shellcheck source=tests/network/harness.sh
source "$(dirname "$0")/harness.sh"

# outside ARGUMENT...: the host's end of a transfer, as $peer. It reads from $peer_input.
outside() {
  mkfifo "$top/peer"
  exec {peer_input}<>"$top/peer"
  ./transfer "$@" <&"$peer_input" &>"$top/peer-output" &
  peer=$!
}

peer_printed() { eventually grep -e "$1" "$top/peer-output"; }

# The guest waits after its transfer, so that its sandbox can be measured.
connect_out() {
  outside listen 192.0.2.10 5000 "$2" "$3"
  peer_printed listening
  start "./transfer connect site.test 5000 $1 $3; echo done; read -r _" --allow-net site.test
}

connect_in() {
  start "./transfer listen 0.0.0.0 5000 $1 $3; echo done; read -r _" -p 5001:5000
  printed listening
  outside connect 127.0.0.1 5001 "$2" "$3"
}

# Every byte arrived, and neither process in between ever held more than a few buffers.
arrives_in_bounded_memory() {
  ends "$peer"
  printed '^done'
  grep -x intact "$top"/*output
  local name peak
  for name in sentry gateway; do
    peak=$(awk '/^VmHWM/ { print $2 }' "/proc/$(role "$name")/status")
    ((peak > 0 && peak < 32 << 10)) || fail "the $name grew to $peak KiB"
  done
  tell
  ends "$launcher"
}

# stalls OUTPUT: the sender does, and no later than the host's own buffers explain.
stalls() {
  eventually grep stalled "$1"
  local sent
  sent=$(awk '/^stalled/ { print $3 }' "$1")
  ((sent < 64 << 20)) || fail "the sender wrote $sent bytes that nobody read"
}

test_a_gibibyte_out() {
  connect_out send receive 1024
  arrives_in_bounded_memory
}

test_a_gibibyte_in() {
  connect_out receive send 1024
  arrives_in_bounded_memory
}

slow_reader_outside() {
  "$1" send receive-later 128
  stalls "$top/output"
  echo >&"$peer_input"
  arrives_in_bounded_memory
}

slow_reader_inside() {
  "$1" receive-later send 128
  stalls "$top/peer-output"
  tell
  arrives_in_bounded_memory
}

test_a_slow_server_outside() { slow_reader_outside connect_out; }
test_a_slow_client_outside() { slow_reader_outside connect_in; }
test_a_slow_client_inside() { slow_reader_inside connect_out; }
test_a_slow_server_inside() { slow_reader_inside connect_in; }

test_many_connections_at_once() {
  prints 500 probe 'many site.test 7 500' --allow-net site.test
}

run_tests
