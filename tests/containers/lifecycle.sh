#!/usr/bin/env bash
# The runtime's commands.
# shellcheck disable=SC2016 # Scripts for the guest are quoted.
# shellcheck source=tests/containers/harness.sh
source "$(dirname "$0")/harness.sh"

test_a_container_waits_for_start_and_stays_until_deleted() {
  create c 'touch started; until [ -e go ]; do sleep 0.02; done' '.annotations = {"a\nb": "é\u001b"}'
  prints created state c status
  prints "$(<"$top/c.pid")" state c pid
  prints "$(wc -L <"$top/c.pid")" stat -c %s "$top/c.pid"
  prints "$top/c $top/c/rootfs" echo "$(state c bundle)" "$(state c rootfs)"
  prints $'é\e' state c 'annotations["a\nb"]'
  [[ ! -e started ]]
  cordon start c
  prints running state c status
  refuses 1 'that is running' start c
  refuses 1 'not stopped' delete c
  refuses 1 'already exists' create --bundle "$top/c" c
  touch go
  becomes c stopped
  prints 0 state c pid
  refuses 1 'container not running' kill c
  refuses 255 'stopped container' exec c true
  cordon delete c
  refuses 1 'does not exist' state c
  refuses 1 'does not exist' delete c
  cordon delete --force c
  nothing_is_left
}

test_run_relays_streams_status_and_signals() {
  prints 'in out' run 'read -r word; echo $word out' <<<in
  exits 7 run 'exit 7'
  bundle one 'trap "exit 9" TERM; echo ready >ready; sleep 600 & wait'
  "$binary" --root "$top/state" run --bundle "$top/one" one &
  await ready
  kill -TERM $!
  exits 9 wait $!
  nothing_is_left
  bundle one true
  cordon run --keep --bundle "$top/one" one
  prints stopped state one status
}

test_the_command_is_pid_1_as_on_linux() {
  prints '1 0' run 'echo $$ $PPID'
  prints alive run 'kill -TERM 1; kill -KILL 1; kill -STOP 1; (kill -KILL -1 2>/dev/null); echo alive'
  prints 1 run '(sleep 600 & echo $! >orphan); awk "/^PPid/ { print \$2 }" /proc/$(cat orphan)/status'
  # A fault is no signal that can be passed over.
  exits 139 run 'ulimit -s 256; f() { f; }; f'
  launch c "$idle"
  cordon kill c TERM
  prints 0 cordon exec c sh -c 'echo $PPID'
  prints running state c status
}

test_the_end_of_pid_1_ends_the_rest() {
  launch c 'echo ready; until [ -e go ]; do sleep 0.02; done'
  cordon exec c sh -c 'echo >go; exec sleep 600' &
  exits 137 wait $!
  becomes c stopped
}

test_a_container_ends_only_after_its_execs() {
  launch c 'echo ready; until [ -e go ]; do sleep 0.02; done'
  cordon exec --pid-file pid c sleep 600 &
  await pid
  kill -STOP "$(<pid)"
  touch go
  eventually prints '' descendants "$(<"$top/c.pid")"
  prints running state c status
  kill -CONT "$(<pid)"
  exits 137 wait $!
  becomes c stopped
}

test_signals_by_name_number_and_to_all() {
  launch c 'for s in USR1 HUP 37; do trap "echo $s >$s" $s; done
    sh -c "trap \"echo child >child\" HUP; echo ready; while :; do sleep 0.05; done" &
    while :; do sleep 0.05; done 2>/dev/null'
  cordon kill c SIGusr1
  await USR1
  cordon kill c RTMIN+3
  await 37
  kill -HUP "$(<"$top/c.pid")"
  await HUP
  [[ ! -e child ]]
  cordon kill --all c 1
  await child
  refuses 1 "unknown signal 'NONE'" kill c NONE
}

test_a_created_container_can_be_killed_or_deleted() {
  for signal in TERM KILL; do
    create c 'touch started'
    cordon kill c $signal
    becomes c stopped
    refuses 1 'container not running' start c
    cordon delete c
  done
  create c 'touch started'
  cordon delete c
  [[ ! -e started ]]
  nothing_is_left
}

test_kill_needs_no_help_from_the_sandbox() {
  launch c "$idle"
  mapfile -t all < <(cat "$top/c.pid" && echo && descendants "$(<"$top/c.pid")")
  ((${#all[@]} >= 4))
  kill -STOP "${all[@]}"
  cordon kill c KILL
  prints stopped state c status
  eventually have_ended "${all[@]}"
}

test_a_bad_command_fails_create_in_the_words_that_engines_know() {
  bundle c ''
  echo '#!/bin/none' >"$top/c/rootfs/bin/script"
  chmod +x "$top/c/rootfs/bin/script"
  while read -r status program words; do
    edit c --arg program "$program" '.process.args = [$program]'
    refuses "$status" "exec: \"$program\": $words" --log log --log-format=json create -b "$top/c" c
    prints "error $(cut -c 9- "$top/stderr")" jq -rs 'last | "\(.level) \(.msg)"' log
    nothing_is_left
  done <<'END'
127 none executable file not found in $PATH
127 /none no such file or directory
127 script its interpreter /bin/none: no such file or directory
126 /etc/passwd permission denied
126 /etc permission denied
END
  refuses 1 'unknown option' --log text create --none c
  grep -qE '^time="[0-9T:.-]+Z" level=error msg="unknown option' text
}

test_exec_starts_from_the_first_command_or_from_a_file() {
  launch c "$idle" '.process.env += ["A=1", "B=2"]'
  prints '1 3 /work' cordon exec -e B=3 c sh -c 'echo $A $B $PWD'
  ((EUID != 0)) || prints '/bin uid=1000(guest) gid=5 groups=7 /home/guest' \
    cordon exec --cwd /bin -u 1000:5 -g 7 c -- sh -c 'echo $PWD $(id) $HOME'
  exits 5 cordon exec c sh -c 'exit 5'
  prints piped cordon exec c sh -c cat <<<piped
  prints '/etc 9' cordon exec --process <(
    jq -n '{args: ["sh", "-c", "echo $PWD $C$A"], cwd: "/etc", env: ["C=9"]}'
  ) c
  prints 1024 cordon exec --process <(jq -n '{args: ["sh", "-c", "ulimit -n"], cwd: "/"}') c
  refuses 127 'not found' exec c none
  refuses 255 'cannot start in /none' exec --cwd /none c true
  refuses 255 'there is none to relay' exec -t c true
}

test_a_detached_exec_has_a_process_that_takes_its_signals() {
  launch c "$idle"
  cordon exec --detach --pid-file pid c sh -c \
    'trap "echo >got" USR1; echo $$ >inner; while :; do sleep 0.05; done' &>/dev/null
  await inner
  kill -USR1 "$(<pid)"
  await got
  kill -KILL "$(<pid)"
  eventually exits 1 cordon exec c sh -c "kill -0 $(<inner)"
  prints running state c status
}

test_a_paused_container_does_nothing() {
  launch c 'echo ready; (while :; do echo >>busy; done) & while :; do echo >>idle; sleep 0.01; done'
  await busy && await idle
  cordon pause c
  prints paused state c status
  before=$(wc -c busy idle)
  refuses 255 paused exec c true
  refuses 1 'that is paused' pause c
  sleep 0.3
  prints "$before" wc -c busy idle
  rm busy idle
  cordon resume c
  await busy && await idle
  cordon pause c
  cordon kill c KILL
  prints stopped state c status
}

test_ps_and_list_show_text_as_text() {
  launch c 'printf "a\033[2J" >/proc/self/comm; sleep 600 & echo ready; wait'
  create b true
  prints "[$(<"$top/c.pid")]" cordon ps --format json c
  cordon ps c >table
  grep -qE '^0 +1 +0 +a\\x1b\[2J$' table || fail "$(<table)"
  grep -qE '^0 +2 +1 ' table
  mkdir "$top/state/runcs" && touch "$top/state/runcs/state.json"
  prints $'b\nc' cordon list --quiet
  cordon list --format json >listed
  prints 'created running' jq -r 'map(.status) | join(" ")' listed
  cordon list | grep -E "^c +$(<"$top/c.pid") +running +$top/c .* seccomp$"
  cordon delete --force runcs
  [[ -e $top/state/runcs/state.json ]]
}

test_only_the_descriptors_that_are_asked_for_stay() {
  bundle c 'cat <&3 >&4; [ -e /proc/1/fd/4 ] && [ ! -e /proc/1/fd/5 ] && echo only'
  prints only cordon run --preserve-fds 2 -b "$top/c" c 3< <(echo through) 4>out 5>stray
  prints through cat out
  refuses 1 'descriptor 3 is not open' run --preserve-fds 1 -b "$top/c" c 3>&-
  refuses 1 'descriptor 3: Is a directory' run --preserve-fds 1 -b "$top/c" c 3<.
  refuses 1 'at most 12' run --preserve-fds 13 -b "$top/c" c
  create c true 3>stray
  prints '' find "/proc/$(<"$top/c.pid")/fd" -lname '*/stray'
}

# Prints the edit for a hook of each kind, which appends what it is told to the file `hooks`.
all_hooks() {
  script "$top/hook" '#!/bin/sh' \
    "echo \$KIND \$(jq -r '.status, .pid > 0') \$(readlink /proc/self/ns/net) >>$top/work/hooks"
  echo '.hooks = (["prestart", "createRuntime", "createContainer", "poststart", "poststop"]
      | map({(.): [{path: "\($top)/hook", env: ["KIND=\(.)"]}]}) | add)
    | .hooks.startContainer = [{path: "/bin/busybox",
        args: ["sh", "-c", "echo inside $(grep -o created | head -1) $(uname -n) >>hooks"]}]'
}

test_hooks_run_in_order_and_in_their_places() {
  launch c "$idle" "$(all_hooks)"
  ours=$(readlink /proc/self/ns/net) its=$(readlink "/proc/$(<"$top/c.pid")/ns/net")
  [[ $ours != "$its" ]]
  cordon delete --force c
  prints "prestart creating true $ours
createRuntime creating true $ours
createContainer creating true $its
inside created cordon
poststart running true $ours
poststop stopped false $ours" cat hooks
}

test_deleting_what_run_waits_for_runs_poststop_once() {
  bundle c 'echo >ready; exec sleep 600' '.hooks.poststop = [{path: "/bin/sh", args: ["sh", "-c", "echo $HOME >>\($top)/work/count"]}]'
  for _ in {1..8}; do
    cordon run -b "$top/c" c &
    await ready && rm ready
    cordon delete --force c
    exits 137 wait $!
  done
  prints 8 grep -cx "$HOME" count
}

test_a_failing_hook_stops_the_container_unless_it_is_late() {
  bundle c 'touch started' "$(all_hooks)"
  edit c '.hooks.createRuntime = [{path: "/bin/sh", args: ["sh", "-c", "echo why; exit 3"]}]'
  refuses 1 'createRuntime hook /bin/sh failed: exit status 3: why' run -b "$top/c" c
  grep -q '^poststop' hooks
  edit c '.hooks = {prestart: [{path: "/bin/sleep", args: ["sleep", "600"], timeout: 1}]}'
  refuses 1 'timeout of 1 s' run -b "$top/c" c
  edit c '.hooks = {startContainer: [{path: "/bin/sleep", args: ["sleep", "600"], timeout: 1}]}'
  refuses 1 'timeout of 1 s' run -b "$top/c" c
  [[ ! -e started ]]
  nothing_is_left
  edit c '.hooks = {poststart: [{path: "/bin/false"}], poststop: [{path: "/none"}]}'
  cordon --log log run -b "$top/c" c
  prints 2 grep -c level=warning log
  [[ -e started ]]
}

test_delete_cleans_up_after_a_crash_at_any_step() {
  bundle c 'exec sleep 600'
  local crashes=0 verb call count
  for verb in create start pause delete; do
    for call in mkdirat flock write renameat clone sendmsg recvmsg unlinkat; do
      for ((count = 1; ; ++count)); do
        [[ $verb == create ]] || cordon create -b "$top/c" c &>/dev/null
        [[ $verb != @(pause|delete) ]] || cordon start c
        options=(c)
        [[ $verb != create ]] || options=(-b "$top/c" --pid-file pid c)
        [[ $verb != delete ]] || options=(--force c)
        status=0
        {
          strace -qo /dev/null -e "inject=$call:signal=KILL:when=$count" \
            "$binary" --root "$top/state" $verb "${options[@]}" || status=$?
        } &>/dev/null
        [[ -z $(cordon list 2>&1 >/dev/null) ]] || fail "a record was torn at $call $count of $verb"
        cordon delete --force c
        nothing_is_left
        ((status != 0)) || break
        ((status == 137 && ++crashes))
      done
    done
  done
  ((crashes >= 30)) || fail "only $crashes crashes"
}

test_nothing_outlives_a_killed_launcher() {
  launch c 'sleep 600 & echo ready; wait'
  mapfile -t roles < <(descendants "$(<"$top/c.pid")")
  ((${#roles[@]} >= 4))
  exits 1 have_ended "${roles[@]}"
  kill -KILL "$(<"$top/c.pid")"
  becomes c stopped
  eventually have_ended "${roles[@]}"
  cordon delete c
  nothing_is_left
}

test_state_of_format_1_opens_and_a_later_one_is_left_alone() {
  mkdir "$top/state/old"
  sed "s|TOP|$top|g" "$here/state-format-1.json" >"$top/state/old/cordon.json"
  cordon state old >json
  prints 'stopped /bundle kvm pod b' jq -r '"\(.status) \(.bundle) \(.isolation) \(.sandbox) \(.annotations.a)"' json
  mkdir "$top/state/"{new,torn}
  jq '.version = 2' "$top/state/old/cordon.json" >"$top/state/new/cordon.json"
  echo '{"vers' >"$top/state/torn/cordon.json"
  refuses 1 'this release cannot read it' delete --force new
  refuses 1 'not valid JSON' state torn
  cordon delete --force torn
  cordon delete old
  [[ -e poststop ]]
  prints new ls "$top/state"
  rm -r "$top/state/new"
}

test_a_container_outlasts_an_upgrade() {
  bundle c "$idle"
  cp "$binary" older
  ./older --root "$top/state" run --detach -b "$top/c" c &>/dev/null
  rm older
  cordon exec --pid-file pid c sh -c 'until [ -e go ]; do sleep 0.02; done' &
  await pid
  prints "$top/work/older (deleted)" readlink "/proc/$(<pid)/exe"
  touch go
  wait $!
  cordon delete --force c
  nothing_is_left
}

test_the_root_and_ids_are_checked() {
  bundle c true
  for id in ../x '' . 'a b' $'a\e'; do refuses 1 'cannot name a container' create -b "$top/c" "$id"; done
  mkdir -m 777 open
  refuses 1 'another user may write there' --root open list
  refuses 1 'exists; remove it first' spec -b "$top/c"
  cordon features >json
  prints 'true false' jq -r '"\(.mountOptions | any(. == "rro")) \(.linux.seccomp.enabled)"' json
}

test_a_named_sandbox_is_listed_and_takes_exec_and_kill() {
  cordon 'do' --name box --workspace rw -e A=1 -- sh -c \
    'echo private >/tmp/file; trap "exit 6" TERM; echo >ready; sleep 600 & wait' &
  await ready
  prints box cordon list --quiet
  prints running state box status
  prints "1 $PWD private" cordon exec box sh -c 'echo $A $PWD $(cat /tmp/file)'
  refuses 125 'already exists' 'do' --name box true
  refuses 1 'cannot be changed' update --memory 1g box
  cordon kill box
  exits 6 wait $!
  nothing_is_left
}

test_a_sandbox_cannot_reach_the_state() {
  cordon 'do' --name box --workspace none -v "$top:/top" -- sh -c \
    '[ -e /top/work ] && [ ! -e /top/state ] && ! mkdir -p /top/state/planted 2>/dev/null'
  nothing_is_left
}

test_a_killed_named_sandbox_frees_its_name() {
  cordon 'do' --name box --workspace rw -- sh -c 'echo >ready; sleep 600' &
  await ready
  kill -STOP "$(state box pid)"
  eventually grep -q '^State:.T' "/proc/$(state box pid)/status"
  refuses 255 'is suspended' exec box true
  kill -KILL "$(state box pid)"
  exits 137 wait $!
  cordon 'do' --name box --workspace none true
  nothing_is_left
}

test_an_ordinary_user_runs_a_bundle() {
  needs_root
  bundle c 'id -u; touch made'
  cp "$binary" "$top/cordon"
  chown -R 4321:4321 "$top"
  prints 0 setpriv --reuid 4321 --regid 4321 --clear-groups \
    "$top/cordon" --root "$top/state" run -b "$top/c" c
  prints 4321 stat -c %u made
  edit c '.process.user.uid = 1000'
  exits 1 setpriv --reuid 4321 --regid 4321 --clear-groups \
    "$top/cordon" --root "$top/state" run -b "$top/c" c 2>"$top/stderr"
  grep -q process.user.uid "$top/stderr"
  chown 0 "$top/state"
}

here=$(realpath "$(dirname "$0")")
run_tests
