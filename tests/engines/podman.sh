#!/usr/bin/env bash
# Under Podman, as root.
# shellcheck disable=SC2016 # The container's shell expands these.
# shellcheck source=tests/engines/common_cases.sh
source "$(dirname "$0")/common_cases.sh"
# shellcheck source=tests/engines/podman_settings.sh
source "$here/podman_settings.sh"

client=(podman --runtime /usr/bin/cordon)
missing_exec_status=127

remove_containers() {
  engine pod rm --all --force --time 0
  engine rm --all --force --time 0 --depend
}

# On cgroup v1, conmon leaves its note in the current directory, where Podman 4.3 does not look.
saw_it_run_out_of_memory() { [[ -e oom ]] || prints true state "$1" OOMKilled; }

test_pod() {
  engine pod create --name pair --publish 8080:80
  start server "echo shared >/dev/shm/file; $(web_server server)" --pod pair
  is_sandboxed run --rm --pod pair "$image"
  prints $'server\nshared\npair' once 'test $$ = 1 -a ! -e /site && wget -qO- 127.0.0.1 &&
    cat /dev/shm/file && hostname' --pod pair
  prints server fetch "$host_address:8080"
}

test_uid_mapping() {
  touch of_the_host
  prints $'0\n65534\n7' once 'id -u; cd /work; touch first second; chown 7:8 second
    stat -c %u of_the_host second; ! echo 2>/dev/null >of_the_host' \
    --uidmap 0:100000:65536 --volume "$PWD:/work"
  prints $'100000:100000\n100007:100008' stat -c %u:%g first second
}

test_an_annotation_raises_the_tier() {
  needs_kvm
  start box "$stubborn" --annotation dev.cordon.isolation=kvm
  prints kvm tier_on_host
  is_sandboxed engine exec box
}

test_an_annotation_does_not_lower_the_tier() {
  needs_kvm
  client+=(--runtime-flag isolation=microvm)
  start box "$stubborn" --annotation dev.cordon.isolation=seccomp
  prints microvm tier_on_host
}

add_host_address
make_image "$image" "$stubborn" | engine load --quiet >/dev/null
run_tests
