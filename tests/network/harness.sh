# shellcheck shell=bash
# What the scripts here share, beyond the harness of tests/cli. Each is run as
#   SCRIPT CORDON [PATTERN]
# and starts again under `isolate`, with the servers of mocks/ beside it.
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
[[ ${WORLD:-} ]] || exec "$here/isolate" "$0" "$@"
# shellcheck source=tests/cli/harness.sh
source "$here/../cli/harness.sh"

# The first process of a pid namespace gets only the signals that it handles.
trap 'exit 1' HUP INT TERM

# ---- What the mocks saw

# Prints the journal, sorted and without repeats, and empties it.
journal() { sort -u </dev/tcp/127.0.0.1/1000; }

# saw LINE...: these were among the events.
saw() {
  local events line
  events=$(journal)
  for line in "$@"; do
    grep -qxFe "$line" <<<"$events" || fail "the mocks did not see: $line" "they saw:" "$events"
  done
}

# saw_only PATTERN: every event matches that extended regular expression.
saw_only() {
  local events
  events=$(journal)
  [[ -z $events ]] || ! grep -vxEe "$1" <<<"$events" || fail "the mocks should not have seen that"
}

saw_nothing() { prints '' journal; }

forget() { journal >/dev/null; }

# ---- Running guests

# guest SCRIPT [OPTION...]: like `inside`, but it keeps what Cordon itself says for `said`.
guest() { inside "exec 2>&1; set -e; $1" "${@:2}" 2>"$top/stderr"; }

# probe ACTIONS [OPTION...]: see guest/probe.
probe() { guest "./probe $1" "${@:2}"; }

lines() { printf '%s\n' "$@"; }

said() { grep -qe "^cordon: .*$1" "$top/stderr" || fail "cordon did not say: $1"; }

said_nothing() { prints '' cat "$top/stderr"; }

# refused ERROR ACTIONS [OPTION...]
refused() {
  forget
  attempt=("${@:2}")
  prints "$1" probe "${attempt[@]}"
}

# but_with ADVICE RESULT: the last refusal named that option, which does allow the same attempt.
# What the mocks see then is the control for what they did not see before.
but_with() {
  local advice
  read -ra advice <<<"$1"
  tr -d "'" <"$top/stderr" | grep -qwFe "$1" || fail "cordon did not advise: $1"
  prints "$2" probe "${attempt[@]}" "${advice[@]}"
  said_nothing
}

# start SCRIPT [OPTION...]: a guest in the background, as $launcher. It writes to $top/output, and
# reads what `tell` says.
start() {
  rm -f "$top"/{input,output}
  mkfifo "$top/input"
  exec {input}<>"$top/input"
  : >"$top/output"
  "$binary" 'do' "${@:2}" -- sh -ec "exec 2>&1; $1" <&"$input" >"$top/output" 2>"$top/stderr" &
  launcher=$!
}

tell() { echo >&"$input"; }

# eventually COMMAND...: the limit is only for hangs. A gibibyte must fit in it on a busy host.
eventually() {
  local deadline=$((SECONDS + 120))
  while ((SECONDS < deadline)); do
    if "$@" &>/dev/null; then return; fi
    sleep 0.05
  done
  fail "this never came true: $*" "$(cat "$top/output" 2>/dev/null)"
}

# printed TEXT: waits until the guest in the background has.
printed() { eventually grep -e "$1" "$top/output"; }

has_ended() { [[ ! -e /proc/$1 ]]; }

# ends PID: that job ends, and with success.
ends() {
  eventually has_ended "$1"
  wait "$1" || fail "a job exited with $?" "$(cat "$top"/*output)"
}

# role NAME: the pid of the sentry, the gofer or the gateway. A microVM's monitor holds its sentry.
role() { pgrep -P "$launcher" -x "cordon-(${1/sentry/sentry|monitor})"; }

# The pid namespace holds no other sandbox.
no_sandbox_is_left() { ! pgrep '^cordon'; }

# A process holds its ports for a while after it is killed, and the next test wants the same ones.
end_jobs() {
  jobs -p | xargs -r kill -KILL 2>/dev/null || true
  wait 2>/dev/null
  eventually no_sandbox_is_left
}

# ---- The host

make_certificates() {
  local request=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2)
  local names
  printf -v names 'DNS:%s.test,' site neighbour elsewhere six beyond private git pip files npm
  "${request[@]}" -subj /CN=authority -keyout "$WORLD/ca.key" -out "$WORLD/ca.pem" \
    -addext keyUsage=keyCertSign &&
    "${request[@]}" -subj /CN=server -CA "$WORLD/ca.pem" -CAkey "$WORLD/ca.key" \
      -addext "subjectAltName=${names}IP:192.0.2.10" -addext basicConstraints=CA:FALSE \
      -keyout - -out - >"$WORLD/server.pem"
}

# As in tests/cli. The current directory, which is the guest's workspace, starts with the programs
# of guest/ and the certificate of the mocks' authority.
run_test() {
  export HOME=$top/home GIT_CONFIG_NOSYSTEM=1
  mkdir "$HOME" "$top/work"
  cd "$top/work"
  cp "$here"/guest/* "$WORLD/ca.pem" .
  echo 'nameserver 127.0.0.53' >"$WORLD/resolv.conf"
  lines '127.0.0.1 localhost' '::1 localhost' >"$WORLD/hosts"
  forget
  trap end_jobs EXIT
  "$1"
}

make_certificates 2>"$WORLD/openssl" || fail "$(<"$WORLD/openssl")"
python3 -B "$here/mocks/main.py" "$WORLD" || fail "the mocks did not start"
