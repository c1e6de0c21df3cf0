#!/usr/bin/env bash
# `cordon install`, on files of the test's own.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

register() { cordon install --config-file daemon.json "$@"; }

# holds TEXT: daemon.json is exactly that, with @ for the program's path.
holds() { printf %s "${1//@/$binary}" | diff - daemon.json; }

# turns BEFORE AFTER [OPTION...]: and a second run does not write.
turns() {
  printf %s "${1//@/$binary}" >daemon.json
  register "${@:3}" >said
  grep 'systemctl reload docker' said
  holds "$2"
  local inode
  inode=$(stat -c %i daemon.json)
  register "${@:3}" | grep 'needs no change'
  prints "$inode" stat -c %i daemon.json
}

# leaves REASON [OPTION...]
leaves() {
  cp daemon.json "$top/before"
  refuses 125 "daemon.json is unchanged: $1" install --config-file daemon.json "${@:2}"
  cmp daemon.json "$top/before"
  prints daemon.json ls -A
}

# as_user UID COMMAND...: with ./etc for /etc.
as_user() {
  mkdir -p etc
  # shellcheck disable=SC2016
  unshare -rm sh -ec 'mount --bind etc /etc; exec unshare --map-user="$0" --map-group="$0" "$@"' "$@"
}

has_user_namespaces() { as_user 1000 true 2>/dev/null; }

fresh='{
  "runtimes": {
    "cordon": {
      "path": "@"
    }
  }
}
'

test_a_missing_or_blank_file() {
  register
  holds "$fresh"
  prints 644 stat -c %a daemon.json
  local blank
  for blank in '' $' \r\n' $'{}\n' $'\xef\xbb\xbf'; do turns "$blank" "$fresh"; done
  cordon install --config-file new/directory/daemon.json
  cmp daemon.json new/directory/daemon.json
}

test_every_other_byte_stays() {
  local rest='{"z":1.50,"big":18446744073709551617,"a":[1E3,{"runtimes":"}\"\\"}],"é":"\u00e9\/"'
  turns "$rest}" "$rest"', "runtimes": {"cordon": {"path": "@"}}}'
  turns '{"r\u0075ntimes" : {"runsc":{"path":"x"} } ,"a":1}' \
    '{"r\u0075ntimes" : {"runsc":{"path":"x"}, "cordon": {"path": "@"} } ,"a":1}'
  turns '{"runtimes":null}' '{"runtimes":{"cordon": {"path": "@"}}}'
}

test_the_layout_is_followed() {
  local start=$'\xef\xbb\xbf{\r\n\t"debug": true' end=$'\r\n}'
  turns "$start$end" \
    "$start"$',\r\n\t"runtimes": {\r\n\t\t"cordon": {\r\n\t\t\t"path": "@"\r\n\t\t}\r\n\t}'"$end"
}

test_name_and_tier() {
  turns '{"runtimes":{}}' '{"runtimes":{"vm": {"path": "@", "runtimeArgs": ["--isolation","kvm"]}}}' \
    --runtime vm --isolation kvm
}

test_an_old_entry_keeps_its_arguments() {
  turns '{"runtimes":{"cordon":{"runtimeArgs":[ "--isolation=kvm" ],"path":"/old/cordon"}}}' \
    '{"runtimes":{"cordon":{"runtimeArgs":[ "--isolation=kvm" ],"path":"@"}}}'
  turns '{"runtimes":{"cordon":{"path":"@","runtimeArgs":["--isolation","kvm","--debug"]}}}' \
    '{"runtimes":{"cordon":{"path":"@","runtimeArgs":["--debug","--isolation","microvm"]}}}' \
    --isolation microvm
}

test_remove() {
  local ours='"cordon": {"path": "@"}'
  turns "{\"runtimes\": {$ours, \"a\": {}}}" '{"runtimes": {"a": {}}}' --remove
  turns "{\"runtimes\": {\"a\": {}, $ours, \"b\": {}}}" '{"runtimes": {"a": {}, "b": {}}}' --remove
  turns "$fresh" $'{\n  "runtimes": {}\n}\n' --remove
  rm said
  echo "{\"default-runtime\": \"cordon\", \"runtimes\": {${ours/@/cordon}}}" >daemon.json
  leaves "dockerd would not start without 'cordon'" --remove
  cordon install --remove --config-file missing/daemon.json
  [[ ! -e missing ]]
}

test_owner_mode_attributes_and_symlinks_stay() {
  mkdir real
  echo '{}' >real/file
  chmod 640 real/file
  ((EUID != 0)) || chown 12:34 real/file
  local attributes='import os; print({n: os.getxattr("real/file", n) for n in os.listxattr("real/file")})'
  python3 -c 'import os; os.setxattr("real/file", "user.note", b"kept")' || echo 'no attributes here'
  local before
  before=$(stat -c '%a %u %g' real/file && python3 -c "$attributes")
  ln -s file real/link
  ln -s real/link daemon.json
  register
  holds "$fresh"
  [[ -L daemon.json && -L real/link ]]
  [[ $(stat -c '%a %u %g' real/file && python3 -c "$attributes") == "$before" ]]
  rm real/file
  register
  [[ -L daemon.json && -s real/file ]]
}

test_bad_files_are_left_alone() {
  local text reason
  while IFS='|' read -r text reason; do
    printf %b "$text" >daemon.json
    leaves "$reason"
  done <<'END'
{"debug": true,\n}|it is not valid JSON: parse error at line 2
// note\n{}|it is not valid JSON: parse error at line 1
{} {}|it is not valid JSON
{"a": "\xe9"}|it is not valid JSON
{"a": 1e999}|it is not valid JSON
{}\0{|it holds a NUL
\xff\xfe{\0}\0|it holds a NUL; save it as UTF-8
[]|it must hold one JSON object
{"runtimes": []}|"runtimes" must be an object
{"runtimes": {}, "runtimes": {}}|"runtimes" appears twice
{"runtimes": {"cordon": "/bin/cordon"}}|"cordon" must be an object
{"runtimes": {"cordon": {"path": "cordon", "runtimeArgs": "-x"}}}|in "cordon", "path" must be
{"runtimes": {"cordon": {"path": "/bin/runsc"}}}|the runtime 'cordon' is /bin/runsc, not Cordon
{"runtimes": {"cordon": {"runtimeType": "a.b.v1"}}}|the runtime 'cordon' is a shim
END
  printf '{}%1048575s' '' >daemon.json
  leaves 'it is over 1 MiB'
  mkfifo fifo
  ln -s loop loop
  refuses 125 'not a regular file' install --config-file fifo
  refuses 125 'not a regular file' install --config-file .
  refuses 125 'Too many levels' install --config-file loop
}

test_deep_nesting() {
  python3 -c 'print("{\"default-runtime\":" + "[" * 400000 + "]" * 400000 + "}")' >daemon.json
  register
  register --remove
  prints ']], "runtimes": {}}' tail -c 20 daemon.json
}

test_a_failed_write_changes_nothing() {
  printf '{"a": "%4000s"}' '' >daemon.json
  cp daemon.json "$top/before"
  (trap '' XFSZ && ulimit -f 1 && refuses 125 'File too large' install --config-file daemon.json)
  cmp daemon.json "$top/before"
  prints daemon.json ls -A
}

test_writers_at_once_lose_nothing() {
  local name
  for name in {a..h}; do register --runtime "$name" & done
  wait
  prints 8 grep -c '"path"' daemon.json
}

test_bad_options() {
  local name
  for name in '' a/b 'a b' -a; do
    refuses 125 'expected up to 64' install --config-file daemon.json --runtime="$name"
  done
  refuses 125 'Docker keeps that name' install --config-file daemon.json --runtime runc
  refuses 125 'expected seccomp' install --config-file daemon.json --isolation vm
  refuses 125 'choose one of' install --config-file daemon.json --isolation kvm --remove
  [[ ! -e daemon.json ]]
}

test_where_the_program_lies() {
  mkdir -m 777 'open to all'
  cp "$binary" 'open to all/cordon'
  ln -s 'open to all/cordon' link
  ./link install --config-file daemon.json 2>said
  binary="$PWD/open to all/cordon"
  holds "$fresh"
  grep '^cordon: warning: .* another user can change' said
  refuses 125 'plainer path' install --config-file daemon.json --isolation kvm
  ((EUID == 0)) || return 0
  chmod 755 'open to all'
  register 2>said
  [[ ! -s said ]]
  chown 12 "$top/work"
  register 2>&1 | grep "can change $top/work;"
}

test_the_usual_files() {
  has_user_namespaces || return 0
  mkdir run
  touch run/docker.sock
  XDG_RUNTIME_DIR=$PWD/run as_user 0 "$binary" install
  rm etc/docker/daemon.json
  chmod 555 etc/docker
  exits 125 as_user 1000 "$binary" install 2>said
  grep '/etc/docker/daemon.json is unchanged: .*Permission denied; run this as root' said
  XDG_RUNTIME_DIR=$PWD/run as_user 1000 "$binary" install | grep 'systemctl --user reload'
  grep -F "$binary" ~/.config/docker/daemon.json
  mkdir -p settings/systemd/user
  touch settings/systemd/user/docker.service
  XDG_CONFIG_HOME=$PWD/settings as_user 1000 "$binary" install
  grep -F "$binary" settings/docker/daemon.json
}

run_tests
