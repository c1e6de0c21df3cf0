# shellcheck shell=bash
# What the scripts here share. Each is run as
#   SCRIPT CORDON [PATTERN]
# and ends with run_tests, which runs its test_* functions, or those that match.
set -uo pipefail

binary=$(realpath "$1")
pattern=${2:-}

cordon() { timeout -k 5 60 "$binary" "$@"; }

# Whether CORDON is one of the stand-ins that on_tier.cpp makes.
makes_a_vm() { [[ ${binary##*/} == cordon-on-* ]]; }

# inside SCRIPT [OPTION...]
inside() { cordon 'do' "${@:2}" -- sh -c "$1"; }

# layered SCRIPT [OPTION...]
layered() { inside "$@" --layer "$top/layer"; }

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

# prints EXPECTED COMMAND...
prints() {
  local actual
  actual=$("${@:2}") || fail "${*:2}" "exited with $?, after printing: $actual"
  [[ $actual == "$1" ]] || fail "${*:2}" "expected: $1" "printed:  $actual"
}

# exits STATUS COMMAND...
exits() {
  local status=0
  "${@:2}" || status=$?
  ((status == $1)) || fail "${*:2}" "exited with $status, not $1"
}

# refuses STATUS TEXT ARGUMENT...: cordon prints only one line, on stderr, and it holds TEXT.
refuses() {
  exits "$1" cordon "${@:3}" >"$top/stdout" 2>"$top/stderr"
  local said
  said=$(<"$top/stderr")
  [[ ! -s $top/stdout && $said == "cordon: "*"$2"* && $said != *$'\n'* ]] ||
    fail "cordon ${*:3}" "expected one line with: $2" "printed: $said"
}

# script PATH LINE...
script() {
  mkdir -p "$(dirname "$1")"
  printf '%s\n' "${@:2}" >"$1"
  chmod +x "$1"
}

# await FILE: until it has something in it.
await() {
  for _ in {1..600}; do
    [[ ! -s $1 ]] || return 0
    sleep 0.05
  done
  fail "nothing came to $1"
}

# Each test has a home and a current directory of its own, both under $top, and a bare environment.
run_test() {
  local name
  for name in $(compgen -e); do unset "$name"; done
  export HOME=$top/home PATH=/usr/bin:/bin:/usr/sbin:/sbin GIT_CONFIG_NOSYSTEM=1
  umask 022
  mkdir "$HOME" "$top/work"
  cd "$top/work"
  "$1"
}

run_tests() {
  local test report status failures=0 count=0
  for test in $(compgen -A function test_ | grep -e "$pattern"); do
    top=$(realpath "$(mktemp -d /tmp/cordon-test.XXXXXX)")
    report=$(
      exec 2>&1 </dev/null
      set -eE
      trap 'echo "line $LINENO: $BASH_COMMAND"' ERR
      run_test "$test"
    )
    status=$?
    if ((status != 0)); then
      printf 'FAILED %s\n%s\n' "$test" "$report"
      [[ ! -s $top/stderr ]] || cat "$top/stderr"
      ((++failures))
    fi
    ((++count))
    rm -rf "$top"
  done
  echo "$((count - failures)) of $count passed"
  ((count > 0 && failures == 0))
}
