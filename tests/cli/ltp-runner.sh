#!/usr/bin/env bash
# tools/compat/ltp, on stand-ins for the tests that it runs.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

runner=$(realpath "$(dirname "$0")/../../tools/compat/ltp")
ltp() { "$runner" --cordon "$binary" "$@"; }

make_tests() {
  script built/passes '#!/bin/sh' 'echo "a.c:1: TPASS: fine"'
  script built/warns '#!/bin/sh' 'echo TPASS; exit 4'
  script built/checks-nothing '#!/bin/sh' 'true'
  script built/skips '#!/bin/sh' 'echo TPASS; exit 32'
  script built/fails '#!/bin/sh' 'echo TPASS; exit 1'
}

test_a_pass_needs_a_check_and_a_good_status() {
  make_tests
  prints "$(printf '%s\n' 'skipped   checks-nothing' 'failed    fails' 'skipped   skips' \
    '2 of 5 passed, 2 skipped, 1 failed')" ltp built --jobs 2 --logs logs
  prints 'a.c:1: TPASS: fine' cat logs/passes
}

test_a_list_chooses_and_a_floor_fails() {
  make_tests
  printf '%s\n' passes absent >list
  prints $'missing   absent\n1 of 2 passed, 1 missing' ltp built --list list
  exits 1 ltp built --list list --at-least 2 >/dev/null
}

test_bad_arguments_are_refused() {
  exits 2 ltp absent 2>"$top/stderr"
  grep -q 'absent is not a directory' "$top/stderr"
}

run_tests
