# shellcheck shell=bash
# The tests that Docker and Podman share. The script sets the variables below, and defines
# saw_it_run_out_of_memory.
# shellcheck disable=SC2016 # The container's shell expands these.
# shellcheck source=tests/engines/harness.sh
source "$(dirname "$0")/harness.sh"

client=()            # The engine's command.
runtime=()           # What its `run` needs to pick the runtime.
missing_exec_status= # How its `exec` exits when there is no such command.

engine() { timeout -k 5 60 "${client[@]}" "$@"; }

# A network takes the engines longer to make than all the rest, so a test has to ask for one.
run() {
  local network=(--network=none)
  [[ $* != *--network* && $* != *--pod* ]] || network=()
  engine run "${runtime[@]}" "${network[@]}" "$@"
}

# once SCRIPT [OPTION...]
once() { run --rm "${@:2}" "$image" sh -c "$1"; }

# start NAME SCRIPT [OPTION...]: returns when the script has said that it is ready.
start() {
  run --detach --name "$1" "${@:3}" "$image" sh -c "$2" >/dev/null
  eventually mentions ready engine logs "$1"
}

# state NAME FIELD
state() { engine inspect --format "{{.State.$2}}" "$1"; }

test_run() {
  is_sandboxed run --rm --network=bridge "$image"
  prints $'1 box /tmp value\ninput' once 'echo $$ $(hostname) $PWD $NAME; cat; echo error >&2' \
    --interactive --hostname box --workdir /tmp --env NAME=value <<<input 2>errors
  prints error cat errors
}

test_run_on_a_terminal() {
  on_a_terminal "${client[@]}" run "${runtime[@]}" --network=none --rm -it "$image" sh
}

test_exit_codes() {
  exits 42 once 'exit 42'
  exits 126 run --rm "$image" /etc/passwd
  exits 127 run --rm "$image" no-such-command
  exits 127 run --rm "$image" /no/such/file
}

test_exec() {
  start box "echo written >/tmp/file; $stubborn"
  is_sandboxed engine exec box
  prints $'written\nsleep\ninput' engine exec -i box cat /tmp/file /proc/1/comm - <<<input
  prints '1000 /etc value' engine exec --user guest --workdir /etc --env NAME=value box \
    sh -c 'echo $(id -u) $PWD $NAME'
  exits 42 engine exec box sh -c 'exit 42'
  exits 126 engine exec box /etc/passwd
  exits "$missing_exec_status" engine exec box no-such-command
}

test_exec_on_a_terminal() {
  start box "$stubborn"
  on_a_terminal "${client[@]}" exec -it box sh
  prints running state box Status
}

test_stop_and_start_again() {
  start box "echo run >>/runs; $polite"
  engine stop --time 50 box
  prints 3 state box ExitCode
  prints $'ready\nleaving' engine logs box
  engine start box
  eventually prints $'run\nrun' engine exec box cat /runs
}

test_stop_kills_after_the_timeout() {
  start box "$stubborn"
  engine stop --time 1 box
  prints 137 state box ExitCode
}

test_kill() {
  start first "$polite"
  start second "$polite"
  engine kill --signal USR1 first
  prints 4 engine wait first
  engine kill second
  prints 137 engine wait second
  prints false state second OOMKilled
}

test_logs() {
  run --name box "$image" sh -c 'seq 20000; echo error >&2' &>/dev/null
  engine logs box >output 2>errors
  seq 20000 | cmp - output
  prints error cat errors
}

test_pause() {
  start box "$counter" --volume "$PWD:/work"
  is_counting
  engine pause box
  prints paused state box Status
  is_not_counting
  engine unpause box
  is_counting
  engine pause box
  engine rm --force box
}

test_stats() {
  start box "$holder_of_64m" --memory 256m
  mentions '^(2[5-9]|[34][0-9])\.[0-9]+% [1-9][0-9]*$' \
    engine stats --no-stream --format '{{.MemPerc}} {{.PIDs}}' box
}

test_update() {
  start box "$stubborn" --memory 96m --memory-swap 96m
  engine update --memory 512m --memory-swap 512m --cpus 1.5 box
  local cgroup
  cgroup=$(awk -F : '$2 ~ /(^|,)cpu(,|$)/ { print $3 }' "/proc/$(state box Pid)/cgroup")
  prints 150000 cat "/sys/fs/cgroup/cpu$cgroup/cpu.cfs_quota_us"
  engine exec box sh -c "$bomb_of_192m"
  # The host frees a sandboxed process's memory a moment after its exit, and until then refuses this.
  eventually engine update --memory 96m --memory-swap 96m box
  exits 137 engine exec box sh -c "$bomb_of_192m"
  prints running state box Status
}

test_out_of_memory() {
  exits 137 run --name box --memory 96m --memory-swap 96m "$image" sh -c "$bomb_of_192m"
  eventually saw_it_run_out_of_memory box
}

test_init() {
  start box "$stubborn" --init
  mentions init engine exec box cat /proc/1/comm
  engine stop --time 50 box
  prints 143 state box ExitCode
}

test_user() {
  prints '1000 1000 2000' once 'echo $(id -u) $(id -G); touch /work/file; ! touch /etc/file' \
    --user guest --volume "$PWD:/work"
  prints 1000:1000 stat -c %u:%g file
}

test_read_only_root_with_a_tmpfs() {
  mentions 'Read-only file system' once 'touch /scratch/file && ! touch /file 2>&1' \
    --read-only --tmpfs /scratch
}

test_published_port() {
  start box "$(web_server box)" --network=bridge --publish 8080:80
  prints box fetch 127.0.0.1:8080
  prints box fetch "$host_address:8080"
  # The gateway would serve it too.
  on_runc || mentions p_raw nsenter --net --target "$(engine inspect -f '{{.State.Pid}}' box)" ss --packet
}

test_bridge_leads_out() {
  in_background python3 "$here/resolver.py" "$host_address"
  serve_on_host "$host_address:8000"
  eventually prints host once 'wget -qO- outside.test:8000' --network=bridge
}

test_host_network_leads_out() {
  serve_on_host 127.0.0.1:8000
  prints host once 'wget -qO- 127.0.0.1:8000' --network=host
}

test_host_network_leads_in() {
  start box "$(web_server box 127.0.0.1:8081)" --network=host
  eventually prints box fetch 127.0.0.1:8081
}

test_network_of_another_container() {
  start box "$(web_server box 127.0.0.1:80)" --network=bridge
  prints box once 'test $$ = 1 -a ! -e /site && wget -qO- 127.0.0.1' --network=container:box
  prints running state box Status
}

test_a_container_that_joins_a_sandbox_gets_no_limit_of_its_own() {
  needs_cordon
  start box "$stubborn"
  if once true --network=container:box --memory 96m 2>errors; then fail "the limit was ignored"; fi
  mentions 'memory' cat errors
  engine exec box true
}

test_a_saved_image_runs_in_cordon_do() {
  needs_cordon
  start box "echo text >/file; chown 5:6 /file; ln /file /twin; rm /bin/vi; $stubborn"
  engine commit box localhost/saved
  engine save --output saved.tar localhost/saved
  XDG_CACHE_HOME=$PWD/cache prints $'text\n5:6 2' cordon 'do' --image saved.tar \
    sh -c 'cat /twin; stat -c "%u:%g %h" /file; test ! -e /bin/vi'
}
