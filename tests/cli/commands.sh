#!/usr/bin/env bash
# The commands other than `do`, and mistakes on the command line.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"
repository=$(realpath "$(dirname "$0")/../..")

test_version() {
  [[ $(cordon --version) =~ ^cordon\ [0-9]+\.[0-9]+\.[0-9]+$ ]]
}

test_every_option_in_the_help_is_documented() {
  local command option
  for command in 'do' syscalls doctor; do
    cordon --help | grep "^  $command "
    prints "$(cordon "$command" --help)" cordon help "$command"
    for option in $(cordon "$command" -h | grep -oE -- '--[a-z][a-z-]+'); do
      grep -qE -- "${option}[ \`]" "$repository/docs/cli.md" || fail "docs/cli.md lacks $option"
    done
  done
}

test_usage_errors() {
  refuses 125 'no command'
  refuses 125 "unknown command 'ls'" ls
  refuses 125 'no command to run' 'do'
  refuses 125 "unknown option '--wrong'" 'do' --wrong true
  local habit
  for habit in -it -i -t --rm; do refuses 125 "$habit is not needed" 'do' "$habit" true; done
  refuses 125 'needs a value' 'do' -e
  refuses 125 "--workspace 'yes'" 'do' --workspace yes true
  local tier
  for tier in ptrace KVM ''; do
    refuses 125 "--isolation '$tier': expected seccomp, kvm or microvm" 'do' --isolation "$tier" true
  done
  refuses 125 'No such file' 'do' -v missing:/a true
  refuses 125 'No such file' 'do' --env-file missing true
  refuses 125 'over 1 MiB' 'do' --env-file /dev/zero true
  refuses 125 'Not a directory' 'do' --rootfs /etc/passwd true
  refuses 125 "'nobody-at-all'" 'do' -u nobody-at-all true
  refuses 125 /missing 'do' -w /missing true
}

test_errors_cannot_drive_the_terminal() {
  refuses 125 '\x1b[2J\x0a' $'\e[2J\n'
}

test_a_failure_to_print_is_a_failure() {
  exits 125 cordon syscalls >/dev/full
}

test_syscalls_as_text_and_json_agree() {
  cordon syscalls --json | python3 -c '
import json, sys
for row in json.load(sys.stdin):
    assert list(row) == ["number", "name", "support", "note"], row
    assert row["support"] in ("full", "partial", "none"), row
    print(*" ".join(map(str, row.values())).split())' >from-json
  grep '^0 read ' from-json
  cordon syscalls | awk '$1 ~ /^[0-9]+$/ { $1 = $1; print }' | diff - from-json
}

test_the_page_of_syscalls_is_current() {
  cordon syscalls --markdown | diff "$repository/docs/syscalls.md" - ||
    fail 'Run: build/cordon syscalls --markdown >docs/syscalls.md'
}

test_doctor_covers_each_need() {
  cordon doctor >report
  local topic
  for topic in kernel seccomp 'user namespaces' Landlock Yama XSAVE FSGSBASE descriptors scratch \
    'isolation kvm' 'isolation microvm'; do
    grep -E "^(ok|warn) +$topic " report
  done
  grep -E '^ok +isolation seccomp +a sandbox ran' report
}

test_doctor_gives_the_cure() {
  ulimit -n 256
  cordon doctor | grep -E '^warn +descriptors +only 256.*raise the hard limit'
}

run_tests
