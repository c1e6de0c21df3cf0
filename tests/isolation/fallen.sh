# shellcheck shell=bash
# shellcheck disable=SC2016,SC2317 # Scripts for the guest are quoted, and cases are called by name.
# A sentry that has fallen: a stand-in takes its place, in its jail, beside the real gofer and gateway.
# On microvm it takes the monitor's. tests/microvm has one for the sentry inside the VM.
# shellcheck source=tests/isolation/harness.sh
source "$(dirname "$0")/harness.sh"

# attempt WHAT [ARGUMENT...]: prints what the stand-in said, and how it ended.
attempt() { timeout 200 "$top/stand-in" "$tier" "$@" | xargs -d '\n'; }

case_a_fallen_sentry_dies_at_a_forbidden_call() {
  local killed="the $holder was killed for a host call that its filter forbids"
  expect "doing nothing" "$(attempt nothing)" "the $holder exited with status 0"
  expect "opening" "$(attempt open "$PWD/outside/secret")" "$killed"
  expect "making a socket" "$(attempt socket)" "$killed"
  expect "executing" "$(attempt execute "$PWD/root/bin/true")" "$killed"
  expect "signalling" "$(attempt signal)" "$killed"
}

case_a_fallen_sentry_cannot_read_the_launcher() {
  local said
  said=$(attempt peek)
  # It may make the call on seccomp, for the sake of its stubs.
  if [[ $tier == seccomp ]]; then
    [[ $said == @(EPERM|ESRCH)" the sentry exited with status 0" ]] || fail "it said: $said"
  else
    expect "reading" "$said" "the $holder was killed for a host call that its filter forbids"
  fi
}

case_a_fallen_sentry_cannot_forge_events() {
  expect "the outcome" "$(attempt forge)" \
    "the sentry broke the control protocol, so the sandbox was killed"
}

case_a_fallen_sentry_gets_nothing_extra_from_the_gofer() {
  local tree before said
  for tree in rw ro; do
    mkdir -p "$tree/dir"
    echo public | tee "$tree"/{,dir/}{file,locked} >/dev/null
    echo private | tee "$tree"/{,dir/}hidden >/dev/null
    ln -s "$PWD/outside" "$tree/link"
    ln -s ../../outside/secret "$tree/dir/link"
  done
  before=$(manifest outside ro rw/{,dir/}{hidden,locked})
  said=$(attempt gofer "$PWD/rw" "$PWD/ro")
  [[ $said == *"read public files"* && $said == *"wrote to files"* && $said == *"hung up"* &&
    $said != *LEAK* ]] || fail "it said: $said"
  expect "the host" "$(manifest outside ro rw/{,dir/}{hidden,locked})" "$before"
}

case_a_fallen_sentry_gets_nothing_extra_from_the_gateway() {
  start_servers
  local said
  said=$(attempt gateway "$allowed" "$other")
  [[ $said == "refused refused refused HELLO "* ]] || fail "it said: $said"
  expect_only_the_allowed_server_was_reached
}

run_cases
