#!/usr/bin/env bash
# When the command, the gateway or the launcher ends.
# shellcheck disable=SC2016 # The sandbox's shell expands these.
# shellcheck source=tests/network/harness.sh
source "$(dirname "$0")/harness.sh"

test_what_is_written_just_before_the_end_arrives() {
  local size
  for size in 1 1000 3000000; do
    guest "exec bash -c 'head -c $size /dev/zero >/dev/tcp/site.test/9'" --allow-net site.test
    said_nothing
    saw "received $size"
  done
  guest 'exec bash -c "echo last >/dev/udp/192.0.2.10/7"' --allow-net 192.0.2.10
  saw 'datagram 192.0.2.10:7'
}

test_a_connection_left_open_does_not_delay_the_end() {
  guest 'exec bash -c "exec 3<>/dev/tcp/site.test/9; echo abc >&3; sleep 1000 &"' \
    --allow-net site.test
  said_nothing
  saw 'received 4'
}

test_a_server_that_never_reads_cannot_hold_the_end_up() {
  mkfifo "$top/silence"
  ./transfer listen 192.0.2.10 5000 receive-later 128 <>"$top/silence" &>"$top/peer-output" &
  eventually grep listening "$top/peer-output"
  exits 3 guest '{ ./transfer connect site.test 5000 send 128 & } | grep -q stalled; exit 3' \
    --allow-net site.test
  said 'may be lost'
}

test_a_reset_does_not_wait_for_a_server_that_never_reads() {
  mkfifo "$top/silence"
  ./transfer listen 192.0.2.10 5000 receive-later 128 <>"$top/silence" &>"$top/peer-output" &
  eventually grep listening "$top/peer-output"
  prints reset probe 'fill_and_reset site.test 5000' --allow-net site.test
  said_nothing
}

# It may stay as a zombie, which holds no socket.
gateway_is_dead() { ! pgrep -P "$launcher" -x cordon-gateway --runstates R,S,D; }

test_a_gateway_that_dies_gives_errors() {
  start 'python3 outlive.py' --allow-net site.test -p 8001:8000
  printed connected
  kill -KILL "$(role gateway)"
  printed 'waiting: '
  eventually gateway_is_dead
  prints ECONNREFUSED ./probe tcp 127.0.0.1 8001
  tell
  ends "$launcher"
  prints "$(lines connected 'waiting: ECONNRESET' 'writing: ECONNRESET' 'new: ENETUNREACH' \
    'lookup: EAI_AGAIN' 'loopback: works')" cat "$top/output"
  said gateway
}

test_a_gateway_that_cannot_start_stops_the_command() {
  # Not even root can read a process's memory at address 0.
  local unreadable='mount --no-mtab --bind /proc/$$/mem /etc/hosts && exec "$@"'
  exits 125 unshare --mount --map-root-user sh -c "$unreadable" - \
    "$binary" 'do' --allow-net site.test touch ran 2>"$top/stderr"
  said 'the gateway cannot start: cannot read /etc/hosts'
  exits 1 test -e ran
}

test_the_gateway_exists_only_when_asked_for() {
  start 'echo ready; read -r _'
  printed ready
  role sentry
  exits 1 role gateway
}

# kills_everything (launcher | sentry)
kills_everything() {
  start 'exec bash -c "exec 3<>/dev/tcp/site.test/7; echo connected; read -r _"' \
    --allow-net site.test -p 8001:8000
  printed connected
  role gateway
  if [[ $1 == launcher ]]; then kill -KILL "$launcher"; else kill -KILL "$(role "$1")"; fi
  eventually no_sandbox_is_left
  prints ECONNREFUSED ./probe tcp 127.0.0.1 8001
  saw_only 'resolver .*|connection 192.0.2.10:7'
}

test_nothing_outlives_the_launcher() { kills_everything launcher; }
test_nothing_outlives_the_sentry() { kills_everything sentry; }

run_tests
