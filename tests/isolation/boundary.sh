# shellcheck shell=bash
# shellcheck disable=SC2016,SC2317 # Scripts for the guest are quoted, and cases are called by name.
# What a guest can reach, what the roles hold, and what is left when one of them dies.
# shellcheck source=tests/isolation/harness.sh
source "$(dirname "$0")/harness.sh"

case_dot_dot_and_links_stay_inside() {
  ln -s "$PWD/outside/secret" shared/absolute
  ln -s "$PWD/outside" shared/directory
  ln -s ../outside/secret shared/relative
  echo visible >shared/file
  local before sharing
  before=$(manifest outside)
  for sharing in ro rw cow; do
    expect "$sharing" "$(inside -v "$PWD/shared:/shared:$sharing" '
      cd /shared
      for path in file absolute relative directory/secret ../outside/secret \
          /../../outside/secret /proc/self/root/../outside/secret /proc/self/cwd/../outside/secret
      do cat "$path" 2>/dev/null; done
      for path in absolute relative directory/new ../outside/new
      do (echo changed >"$path") 2>/dev/null; done
      cd -P ../.. && pwd')" $'visible\n/'
  done
  expect "the outside" "$(manifest outside)" "$before"
}

case_mount_points_are_not_made_on_the_host() {
  ln -s "$PWD/outside/made" root/link
  local before
  before=$(manifest root outside shared)
  inside -v "$PWD/shared:/link/a/b:ro" 'test -d /link/a/b'
  status=0
  inside -v "$PWD/shared:/shared:rw" -v "$PWD/root:/shared/new:ro" true 2>errors || status=$?
  expect "a mount point in a shared directory" "$status" 125
  expect "the host" "$(manifest root outside shared)" "$before"
}

# The host keeps swapping a directory for a link that leads out, and carrying it out and back.
case_concurrent_renames_do_not_lead_out() {
  mkdir -p shared/real/deep
  echo decoy >shared/real/secret
  ln -s "$PWD/outside" shared/link
  python3 -c '
import os
while not os.path.exists("shared/done"):
    for name in "real", "link":
        os.rename("shared/" + name, "shared/swapped")
        os.rename("shared/swapped", "shared/" + name)
    os.rename("shared/real", "outside/real")
    os.rename("outside/real", "shared/real")' &
  local renamer=$!
  inside -v "$PWD/shared:/shared:rw" '
    look() { read -r line <"$1" && echo "$line"; }
    until cd /shared/real/deep; do :; done
    until look /shared/swapped/secret; do :; done
    for round in $(seq 3000); do
      look /shared/swapped/secret
      look ../../secret
      look /shared/real/deep/../../secret
    done
    echo finished' >seen 2>/dev/null || true
  touch shared/done
  wait "$renamer"
  expect "what the guest read" "$(sort -u seen)" $'decoy\nfinished'
}

case_removing_everything_leaves_the_host_alone() {
  local name before
  for name in ro cow rw; do
    mkdir -p "$name/directory"
    echo data >"$name/directory/file"
    ln -s "$PWD/outside" "$name/link"
  done
  before=$(manifest root outside ro cow)
  expect "what is left" "$(inside -v "$PWD/ro:/ro:ro" -v "$PWD/cow:/cow:cow" -v "$PWD/rw:/rw:rw" '
    echo changed >/cow/directory/file
    chmod -R 777 /bin /ro /cow 2>&-
    rm -rf /* 2>&-
    echo /bin/* /cow/* /rw/* /ro/*')" '/bin/* /cow/* /rw/* /ro/directory /ro/link'
  expect "the host" "$(manifest root outside ro cow)" "$before"
  expect "the volume that was shared" "$(ls -A rw)" ''

  # Only now that it has proved safe on trees of the test's own. It is slow, so once is enough.
  [[ $host == caller && $tier == seccomp ]] || return 0
  before=$(manifest /etc /usr/bin "$PWD/cow")
  expect "what is left of the default root" "$(cd cow && timeout 500 "${cordon_do[@]}" -- sh -c '
    rm -rf --no-preserve-root / 2>&-
    echo *')" '*'
  expect "the host" "$(manifest /etc /usr/bin "$PWD/cow")" "$before"
}

case_killing_the_launcher_leaves_nothing() {
  start_family
  kill -KILL "$launcher"
  wait_for_launcher
  eventually none_is_alive
}

# A stopped sentry cannot notice that its channel has closed.
case_killing_the_launcher_needs_no_cooperation() {
  start_family
  kill -STOP "$sentry" "$gofer" "$gateway"
  kill -KILL "$launcher"
  wait_for_launcher
  eventually none_is_alive
}

case_killing_a_role_leaves_nothing() {
  local role
  for role in sentry gofer; do
    rm -f shared/ready
    start_family
    kill -KILL "${!role}"
    wait_for_launcher
    none_exists || fail "processes outlived the launcher"
    expect "the status" "$status" 125
    expect "the message" "$(<errors)" "cordon: the ${role/sentry/$holder} was killed by SIGKILL"
  done
}

# The host then restarts their waits with a call of its own.
case_roles_survive_being_stopped() {
  "${cordon_do[@]}" --rootfs root -v "$PWD/shared:/shared:rw" --host-port 9 -- sh -c '
    touch /shared/ready
    until test -e /shared/resumed; do sleep 1; done' 2>errors &
  launcher=$!
  eventually test -e shared/ready
  local roles
  mapfile -t roles < <(pgrep -P "$launcher")
  sleep 0.3
  kill -STOP "${roles[@]}"
  sleep 0.1
  kill -CONT "${roles[@]}"
  touch shared/resumed
  wait_for_launcher
  expect "the status" "$status" 0
  expect "the messages" "$(<errors)" ''
}

case_guests_die_with_the_sentry_alone() {
  start_family
  kill -STOP "$launcher"
  kill -KILL "$sentry"
  eventually none_is_alive
  kill -CONT "$launcher"
  wait_for_launcher
}

case_background_guests_end_with_the_command() {
  start_family
  kill -USR1 "$launcher"
  wait_for_launcher
  expect "the status" "$status" $((128 + $(kill -l USR1)))
  none_exists || fail "processes outlived the launcher"
}

case_large_files_go_to_disk_without_the_gofer() {
  local scratch
  scratch=$("$top/cordon" doctor | sed -n 's/^ok *scratch directory *\(.*\), with .*/\1/p')
  # A host with no disk keeps them in memory.
  [[ $scratch ]] || return 0
  start_family 'yes | head -c 2000000 >/large'
  expect "nameless files" "$(find "/proc/$sentry/fd" -lname "$scratch/* (deleted)" | wc -l)" 1
  local path
  for path in "/proc/$gofer/fd/"*; do
    [[ ! $path -ef $scratch ]] || fail "the gofer holds $scratch"
  done
  kill -USR1 "$launcher"
  wait_for_launcher
}

case_the_gateway_reaches_only_what_is_allowed() {
  start_servers
  expect "the answers" "$(inside --host-port "$allowed" "
    nc 127.0.0.1 $other </dev/null 2>/dev/null || echo refused
    echo hello | nc 127.0.0.1 $allowed")" $'refused\nHELLO'
  expect_only_the_allowed_server_was_reached
}

case_no_syscall_reaches_the_host() {
  sleep 600 &
  local bystander=$!
  expect "what the guest found" "$(inside "
    kill -KILL $bystander 2>/dev/null || echo no process
    cat $PWD/outside/secret 2>/dev/null || echo no file
    (cat <&7) 2>/dev/null || echo no descriptor" 7<outside/secret | xargs)" \
    'no process no file no descriptor'
  kill "$bystander"
  wait "$bystander" || expect "the bystander's status" $? $((128 + $(kill -l TERM)))
}

case_a_guest_that_meddles_with_the_stub_harms_only_itself() {
  echo intact >shared/file
  # That covers each byte of the stub's code. A VM has no stub, so there each try is just a fault.
  local tries=1536
  [[ $tier == seccomp ]] || tries=64
  ends_with 0 inside -v "$PWD/shared:/shared:ro" "
    sleep 600 &
    hostile scribble $((tries / 64)) && hostile jump $tries && kill -0 \$! && cat /shared/file"
  expect "what was said" "$(grep -hvF '(ENOSYS)' output errors)" intact
}

case_a_thread_that_only_says_that_it_has_exited_is_ended() {
  [[ $tier == seccomp ]] || return 0
  ends_with 0 inside 'hostile feign-exit 20'
}

# descriptors PID TARGET: how many lead to that pattern.
descriptors() { find "/proc/$1/fd" -lname "$2" | wc -l; }

# With the device, a role could make more VMs, and ask more of the host's KVM.
case_there_is_one_vm_and_no_way_to_another() {
  start_family
  local pid vms
  for pid in "$launcher" "${family[@]}"; do
    vms=0
    [[ $tier == seccomp || $pid != "$sentry" ]] || vms=1
    expect "$pid's VMs" "$(descriptors "$pid" anon_inode:kvm-vm)" "$vms"
    expect "$pid's descriptors of the device" "$(descriptors "$pid" '*/kvm*')" 0
  done
  kill -USR1 "$launcher"
  wait_for_launcher
}

case_a_host_that_refuses_a_vm_gets_no_weaker_tier() {
  status=0
  "$top/without" kvm-vm "${cordon_do[@]}" --rootfs root echo ran >output 2>errors || status=$?
  if [[ $tier == seccomp ]]; then
    expect "the outcome" "$status $(cat output errors)" '0 ran'
    return
  fi
  expect "the outcome" "$status $(<output)" '125 '
  [[ $(<errors) == "cordon: --isolation $tier cannot start: "*"another hypervisor"* ]] ||
    fail "it said: $(<errors)"
  "$top/without" kvm-vm "$top/cordon" doctor |
    grep -qE "^warn +isolation $tier .*another hypervisor"
}

case_roles_hold_nothing_of_the_callers() {
  start_family
  local pid path kind
  for pid in "$sentry" "$gofer" "$gateway"; do
    expect "$pid's environment" "$(tr -d '\0' <"/proc/$pid/environ")" ''
    expect "$pid's session and terminal" "$(ps -o sid=,tty= -p "$pid" | xargs)" "$pid ?"
    expect "$pid's no_new_privs" "$(status_field "$pid" NoNewPrivs)" 1
    for path in "/proc/$pid/fd/"{0,1,2}; do
      [[ $(readlink "$path") == pipe:* ]] || fail "$path is $(readlink "$path")"
    done
    for path in "/proc/$pid/fd/"*; do
      [[ ! $path -ef outside ]] || fail "$path was inherited"
    done
    [[ $(awk '/core file/ { print $6 }' "/proc/$pid/limits") == [01] ]] || fail "$pid may dump core"
  done

  for path in "/proc/$gateway/fd/"*; do
    [[ $(readlink "$path") != /* ]] || fail "$path is $(readlink "$path")"
  done
  # The stubs share this table.
  for path in "/proc/$sentry/fd/"*; do
    [[ ! -d $path && ! -c $path && ! -b $path ]] || fail "$path is $(readlink "$path")"
  done
  for pid in "${family[@]}"; do
    for path in "/proc/$pid/task/"*; do
      has_own_filter "${path#/proc/}" || fail "$path has no filter"
    done
    # The gofer may keep CAP_CHOWN, CAP_DAC_OVERRIDE and CAP_FOWNER.
    for kind in CapInh CapPrm CapEff CapAmb; do
      (((0x$(status_field "$pid" $kind) & ~(pid == gofer ? 0xb : 0)) == 0)) ||
        fail "$pid has capabilities in $kind"
    done
  done

  if unshare --map-root-user --mount --pid --fork true 2>/dev/null; then
    for pid in "$sentry" "$gofer" "$gateway"; do
      for kind in pid mnt net ipc uts; do
        [[ $pid/$kind != "$gateway/net" ]] || continue
        [[ ! /proc/$pid/ns/$kind -ef /proc/$$/ns/$kind ]] || fail "$pid shares the caller's $kind"
      done
      expect "$pid's root" "$(ls -A "/proc/$pid/root/")" ''
      expect "$pid's mounts" "$(cut -d ' ' -f 5,6 "/proc/$pid/mountinfo")" \
        '/ ro,nosuid,nodev,noexec,relatime'
    done
  fi
  kill -USR1 "$launcher"
  wait_for_launcher
}

run_cases
