# shellcheck shell=bash
# Runs cells of bash: see interpreter.h. A cell shares this shell's variables, hence their names.

# Under `set -e` a failure leaves each function in turn, and then the cell, but not the shell.
# shellcheck disable=SC2016
_cell_failure='[[ $- != *e* ]] || ((BASH_SUBSHELL)) || { ((${#BASH_SOURCE[@]})) && return "$_cell_status"; set +e; }'
# shellcheck disable=SC2064
trap "_cell_status=\$?; $_cell_failure" ERR
set -E
trap : INT
while :; do
  _cell_restore=()
  while :; do
    IFS= read -r -d '' -u 3 _cell_field || exit 0
    [[ -n $_cell_field ]] || break
    _cell_name=${_cell_field%%=*}
    _cell_restore+=("unset ${_cell_name@Q}")
    [[ ! -v $_cell_name ]] || _cell_restore+=("$(declare -p "$_cell_name")")
    export "${_cell_field?}"
  done
  IFS= read -r -d '' -u 3 _cell_code || exit 0

  # The loop is for a stray `break` to leave.
  _cell_is_stopped=''
  for _ in {1..1}; do
    trap '_cell_is_stopped=yes; return 130 2>/dev/null' INT
    echo '{"type": "begin"}' >&4
    [[ -z $_cell_is_stopped ]] || break
    # shellcheck source=/dev/null
    source /dev/fd/5 5<<<"$_cell_code" 3<&- 4>&-
    { _cell_status=$? && set +ex; } 2>/dev/null
  done
  trap : INT
  [[ -z $_cell_is_stopped ]] || _cell_status=130

  for _cell_field in "${_cell_restore[@]}"; do eval "$_cell_field"; done
  if ((${_cell_status:-0} != 0)); then
    echo "{\"type\": \"error\", \"name\": \"ExitStatus\", \"value\": \"$_cell_status\"}" >&4
  fi
  echo '{"type": "end"}' >&4
done
