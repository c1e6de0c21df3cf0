# shellcheck shell=bash
# What the scripts here share. Each is started in an empty directory, puts its input there, and calls
# `check`. With CORDON set to the program, the checks run in `cordon do $CORDON_OPTIONS` with that
# directory as the workspace. Without it they run on Linux itself, where they must pass too.
set -euo pipefail

# The distribution's programs, with none of the caller's settings.
export PATH=/usr/bin:/bin LANG=C
unset "${!LC_@}" "${!GIT_@}" MAKEFLAGS MAKELEVEL
umask 022

# Where tools/test puts what it does not install.
fetched=$(realpath -m "$(dirname "${BASH_SOURCE[0]}")/../../build")

scratch=$(mktemp -d)
trap 'chmod -R u+rwX "$scratch"; rm -rf "$scratch"' EXIT
export HOME=$scratch/home
mkdir "$HOME" "$scratch/workspace"
cd "$scratch/workspace"

snapshot() { find . -printf '%p %y %m %s %T@ %C@\n' | sort; }

fail() {
  echo "FAIL: $1" >&2
  exit 1
}

# check NAME [OPTION...] reads a bash script, a line "--- prints", and all that the script must write
# to stdout and stderr. OPTIONs are for `cordon do`. What a check changes in the workspace is gone
# afterwards in Cordon but not on Linux, so later checks must not care.
check() {
  local name=$1 text before status=0 launcher=() options=()
  shift
  text=$(cat)
  [[ $text == *$'\n--- prints\n'* ]] || fail "$name: it expects no output"
  if [[ ${CORDON:-} ]]; then
    read -ra options <<<"${CORDON_OPTIONS:-}"
    launcher=("$CORDON" "do" "${options[@]}" "$@" --)
  fi

  before=$(snapshot)
  timeout --kill-after=5 240 "${launcher[@]}" bash -euo pipefail -c "${text%%$'\n--- prints\n'*}" \
    </dev/null >"$scratch/actual" 2>&1 || status=$?
  diff -u --label expected --label actual - "$scratch/actual" <<<"${text#*$'\n--- prints\n'}" >&2 ||
    fail "$name: wrong output (exit status $status)"
  ((status == 0)) || fail "$name: exit status $status"
  [[ -z ${CORDON:-} || $(snapshot) == "$before" ]] || fail "$name: the host's files changed"
  echo "ok: $name"
}

# As `check`, for a script that changes the system's own files as root. It never runs on Linux itself.
check_as_root() {
  [[ ${CORDON:-} ]] || fail "$1: it would change this machine; set CORDON"
  check "$@" --user 0:0 --volume "$fetched/unpacked/archives:/srv/archives:ro" \
    --env PATH=/usr/sbin:/usr/bin:/sbin:/bin
}
