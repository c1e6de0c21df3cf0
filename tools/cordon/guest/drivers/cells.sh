# shellcheck shell=bash
# Runs cells of bash: see interpreter.h. A cell shares this shell's variables, hence their names.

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
  _cell_status=0
  for _ in {1..1}; do
    trap '_cell_status=130; return 130 2>/dev/null' INT
    echo '{"type": "begin"}' >&4
    # shellcheck source=/dev/null
    ((_cell_status != 0)) || source /dev/fd/5 5<<<"$_cell_code" 3<&- 4>&- || _cell_status=$?
  done
  trap : INT

  for _cell_field in "${_cell_restore[@]}"; do eval "$_cell_field"; done
  if ((_cell_status != 0)); then
    echo "{\"type\": \"error\", \"name\": \"ExitStatus\", \"value\": \"$_cell_status\"}" >&4
  fi
  echo '{"type": "end"}' >&4
done
