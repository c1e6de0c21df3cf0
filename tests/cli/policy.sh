#!/usr/bin/env bash
# shellcheck disable=SC2016,SC2317 # Scripts for the guest are quoted, and tests are called by name.
# --policy, how globs are read, and the values of limits.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

# rejects TEXT LINE...
rejects() {
  printf '%s\n' "${@:2}" >policy.toml
  refuses 125 "$1" 'do' --policy policy.toml true
}

test_a_policy_sets_options_and_the_command_line_outweighs_it() {
  touch a.key b
  printf '\xef\xbb\xbf' >../policy.toml
  printf '%s\r\n' '# A note' 'hostname = "box"' 'hide = ["*.key"]' 'memory = "256MiB"' 'cpus = 0.5' \
    'pids-limit = 50' 'read-only = true' '[env]' 'A = "1"' >>../policy.toml
  local look='echo $(hostname; ls; echo $A; cd /sys/fs/cgroup; cat memory.max pids.max; nproc)'
  prints 'box b 1 268435456 50 1' inside "$look" --policy ../policy.toml
  prints 'other 2 268435456 50 1' inside "$look" --hostname other -e A=2 --hide b --policy ../policy.toml
}

test_every_option_is_a_key() {
  local option
  for option in $(cordon 'do' --help | grep -oP '^ +(-\w, )?--\K[a-z-]+' | grep -vxE 'help|policy'); do
    echo "$option = []" >policy.toml
    cordon 'do' --policy policy.toml true 2>../said || true
    ! grep 'unknown key' ../said || fail "$option is no key"
  done
  [[ $option ]]
}

test_a_mistake_is_named_with_its_line() {
  rejects "line 3: unknown key 'memroy'; the nearest valid key is 'memory'" '# A note' '' 'memroy = "1g"'
  rejects 'line 2: not TOML' 'ask = true' 'memory = 512m'
  rejects 'line 1: memory' 'memory = "lots"'
  rejects 'line 1: ' 'read-only = "no"'
  rejects "line 3: 'read-only' is in [env]" '[env]' 'A = "1"' 'read-only = true'
  rejects "line 2: 'hide' is in [env]" '[env]' 'hide = "file"'
  rejects 'cannot name another' 'policy = "other.toml"'
  refuses 125 'No such file' 'do' --policy missing.toml true
}

test_a_policy_is_never_picked_up_unasked_and_the_guest_cannot_change_it() {
  echo 'hostname = "box"' | tee cordon.toml .cordon.toml policy.toml >/dev/null
  prints cordon inside hostname
  exits 1 inside 'echo "net = \"open\"" >>policy.toml || rm -f policy.toml' \
    --policy policy.toml --workspace rw 2>/dev/null
  prints 'hostname = "box"' cat policy.toml
}

test_globs() {
  mkdir -p a/b c
  touch x a/x a/b/x c/b
  left() { inside 'echo $(find . -type f | sort)' "$@"; }
  prints ./c/b left --hide x
  prints './a/b/x ./a/x ./c/b' left --hide ./x
  prints './a/b/x ./c/b ./x' left --hide a/x
  prints './c/b ./x' left --hide 'a/**/x'
  prints './a/x ./c/b ./x' left --hide b/
  prints './a/x ./c/b ./x' left --hide "$PWD/a/b"
  prints './a/b/x ./c/b ./x' left --hide a --show a/b
  ln -s c/b link
  prints './a/b/x ./a/x ./x' left --hide link
  refuses 125 '--hide' 'do' --hide '{a,c}' true
}

test_limits_refuse_what_they_would_misread() {
  refuses 125 'a number with no unit is bytes' 'do' --memory 512 true
  refuses 125 'expected a size' 'do' --disk -1 true
  refuses 125 'expected a time' 'do' --timeout soon true
  refuses 125 'leave the option out' 'do' --timeout 0 true
  refuses 125 'expected a number of processors' 'do' --cpus 1,5 true
  refuses 125 'expected a number from 1' 'do' --pids-limit 0 true
  refuses 124 'timed out after 200ms' 'do' --timeout 0.2 sleep 30
}

test_runtimes_size_themselves() {
  prints '1 268435456' inside 'node -p "[os.availableParallelism(), process.constrainedMemory()].join(\" \")"' \
    --cpus 1 --memory 256m
}

test_the_hosts_calls_are_listed_by_role() {
  cordon syscalls --host --json >calls.json
  python3 -c '
import json
calls = json.load(open("calls.json"))
assert 20 < len(calls["sentry"]) <= 50 and set(calls["control"]) <= set(calls["sentry"])
assert "openat2" in calls["gofer"] and "connect" in calls["gateway"] and "futex" in calls["guest"]
assert not {"openat", "openat2", "connect", "execve"} & set(calls["sentry"])'
  cordon syscalls --host | grep -q '^gofer'
}

run_tests
