#!/usr/bin/env bash
# What Cordon says when /dev/kvm will not do. Each test puts something of its own there, in a mount
# namespace with a /dev of its own, so none needs KVM or touches the host's device.
#   device.sh CORDON [PATTERN]    with WITHOUT set to that program
# shellcheck disable=SC2016 # The advice is for the user's shell to expand.

if [[ ${HAS_OWN_MOUNTS:-} != "$$" ]]; then
  for flags in -m -rm; do
    if unshare "$flags" true 2>/dev/null; then
      HAS_OWN_MOUNTS=$$ exec unshare "$flags" "$0" "$@"
    fi
  done
  echo 'skipped: this host grants no mount namespace'
  exit 77
fi
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"
without=$(realpath "${WITHOUT:?}")

own_dev=$(mktemp -d /tmp/cordon-test.XXXXXX)
mount --no-mtab -t tmpfs -o mode=755 none "$own_dev" &&
  touch "$own_dev/null" &&
  mount --no-mtab --bind /dev/null "$own_dev/null" &&
  ln -s /proc/self/fd "$own_dev/fd" &&
  mount --no-mtab --move "$own_dev" /dev
is_ready=$?
rmdir "$own_dev"
((is_ready == 0)) || fail 'cannot make a /dev'

as=()
cordon() { timeout -k 5 60 "${as[@]}" "$binary" "$@"; }

# both_refuse TEXT...: each tier says all of that and runs nothing, and so does doctor, which passes.
both_refuse() {
  local tier text
  cordon doctor >report
  grep -E '^ok +isolation seccomp ' report
  for tier in kvm microvm; do
    refuses 125 "--isolation $tier cannot start: " 'do' --isolation "$tier" echo ran
    for text in "$@"; do
      grep -F -- "$text" "$top/stderr"
      grep -E "^warn +isolation $tier " report | grep -F -- "$text"
    done
  done
  rm -df /dev/kvm
}

test_no_device() {
  both_refuse 'there is no /dev/kvm' firmware 'modprobe kvm_intel' 'nested virtualization' \
    '--device /dev/kvm'
  prints ran cordon 'do' echo ran
}

test_a_device_with_no_driver() {
  mknod /dev/kvm c 0 0
  both_refuse '/dev/kvm has no driver' 'modprobe kvm_intel'
}

test_something_else_in_its_place() {
  local make
  for make in touch mkdir mkfifo 'ln -s null'; do
    $make /dev/kvm
    both_refuse '/dev/kvm is not the KVM device' 'mknod /dev/kvm c 10 232'
  done
}

test_another_api() {
  touch /dev/kvm
  as=("$without" kvm-api)
  both_refuse 'version 0 of the KVM API, not 12' 'Linux 5.15'
}

# forbid GROUP MODE: the test goes on as a user who is in group 4242 alone.
forbid() {
  install -g "$1" -m "$2" /dev/null /dev/kvm
  chmod 755 "$top"
  [[ -e $top/cordon ]] || cp "$binary" "$top/cordon"
  binary=$top/cordon
  as=(setpriv --reuid=4242 --regid=4242 --clear-groups)
}

# A user namespace has no second user.
if setpriv --reuid=4242 true 2>/dev/null; then
  test_a_user_outside_the_devices_group() {
    echo 'machines:x:4243:' >group
    mount --no-mtab --bind group /etc/group
    trap 'umount --no-mtab /etc/group' EXIT
    forbid 4243 660
    both_refuse 'Permission denied' 'sudo usermod -aG machines $USER' 'log in again'
    forbid 4244 660
    both_refuse 'sudo usermod -aG 4244 $USER'
  }

  test_a_device_that_no_ordinary_group_may_use() {
    forbid 0 660
    both_refuse 'Permission denied' 'sudo chgrp kvm /dev/kvm' 'sudo usermod -aG kvm $USER'
    forbid 4242 640
    both_refuse 'sudo chmod g+rw /dev/kvm'
  }
fi

run_tests
