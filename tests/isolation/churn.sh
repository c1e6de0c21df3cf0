# shellcheck shell=bash
# shellcheck disable=SC2016,SC2317 # Scripts for the guest are quoted, and cases are called by name.
# A million files and 100,000 processes come and go, or $CHURN_PERCENT of that many.
# shellcheck source=tests/isolation/harness.sh
source "$(dirname "$0")/harness.sh"

# stays_flat KIND COUNT
stays_flat() {
  local count=$(($2 * CHURN_PERCENT / 100)) before after
  mkfifo questions answers
  "${cordon_do[@]}" --rootfs root -w /tmp sh <questions >answers &
  launcher=$!
  exec 8>questions 9<answers
  churn "$1" 500
  sentry=$(pgrep -P "$launcher" -x "cordon-$holder")
  before=$(status_field "$sentry" RssAnon)
  churn "$1" "$count"
  after=$(status_field "$sentry" RssAnon)
  exec 8>&- 9<&-
  wait "$launcher"
  echo "$before kB before $count $1, and $after kB after"
  ((after < before + 512)) || fail "the sentry's memory grew"
}

churn() {
  local answer
  echo "hostile passing-$1 $2" >&8
  read -r answer <&9
  expect "the churn" "$answer" "none $2"
}

case_files_leave_memory_flat() { stays_flat files 1000000; }
case_processes_leave_memory_flat() { stays_flat processes 100000; }

run_cases
