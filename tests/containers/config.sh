#!/usr/bin/env bash
# What config.json asks for is done, or is refused by name.
# shellcheck disable=SC2016 # Scripts for the guest are quoted.
# shellcheck source=tests/containers/harness.sh
source "$(dirname "$0")/harness.sh"

status_of='echo $(awk "/^(Cap(Inh|Eff|Bnd|Amb)|NoNewPrivs)/ { sub(/^0+/, \"\", \$2); print \$2 == \"\" ? 0 : \$2 }" /proc/1/status)'

test_user_environment_and_limits() {
  needs_root
  prints 'uid=1000(guest) gid=3 groups=4,5 0027 /home/guest box.example' \
    run 'echo $(id) $(umask) $HOME $(hostname).$(cat /proc/sys/kernel/domainname)' \
    '.process.user = {uid: 1000, gid: 3, additionalGids: [4, 5], umask: 23} | .process.cwd = "/"
     | .hostname = "box" | .domainname = "example"'
  prints '2 /elsewhere 1' run 'echo $A $HOME $(grep -c ^A= <(tr "\0" "\n" </proc/1/environ))' \
    '.process.env += ["A=1", "HOME=/elsewhere", "A=2"]'
  prints '100 200 500' run 'echo $(ulimit -Sn) $(ulimit -Hn) $(cat /proc/1/oom_score_adj)' \
    '.process.rlimits = [{type: "RLIMIT_NOFILE", soft: 100, hard: 200}] | .process.oomScoreAdj = 500'
  prints '/new/place /dev/shm/new' echo "$(run pwd '.process.cwd = "/new/place"')" \
    "$(run pwd '.process.cwd = "/dev/shm/new"')"
}

test_the_first_directory_is_entered_whoever_may() {
  needs_root
  mkdir -m 700 closed && mkdir closed/inner
  prints /work/closed/inner run 'pwd -P' '.process.user.uid = 1000 | .process.cwd = "/work/closed/inner"'
}

test_capabilities() {
  needs_root
  local both='["CAP_CHOWN", "CAP_KILL", "CAP_OF_A_LATER_KERNEL"]'
  local usual=".process.capabilities = {bounding: $both, effective: $both, permitted: $both}"
  prints '0 21 21 0 1' run "$status_of" "$usual"
  prints '0 0 0 0 0' run "$status_of" 'del(.process.capabilities, .process.noNewPrivileges)'
  local guest="$usual | .process.user.uid = 1000 | .process.cwd = \"/\""
  prints '0 0 21 0 1' run "$status_of" "$guest"
  prints '20 20 21 20 1' run "$status_of" \
    "$guest"' | .process.capabilities += {inheritable: ["CAP_KILL"], ambient: ["CAP_KILL"]}'
}

test_a_hostile_passwd_cannot_hold_up_the_start() {
  bundle c 'echo $HOME'
  rm "$top/c/rootfs/etc/passwd"
  mkfifo "$top/c/rootfs/etc/passwd"
  prints / cordon run -b "$top/c" c
}

test_writes_reach_the_root_unless_it_is_read_only() {
  run 'echo new >/file; cp /bin/busybox /strong; chmod 4755 /strong; ln /strong /twin
    touch weak; ! chmod 4755 weak 2>/dev/null'
  prints new cat "$top/one/rootfs/file"
  prints 4755 stat -c %a "$top/one/rootfs/twin"
  prints 644 stat -c %a weak
  run '! touch /other 2>/dev/null && touch shared /deep/tmp/x' \
    '.root.readonly = true | .mounts += [{destination: "/deep/tmp", type: "tmpfs"}]'
  [[ ! -e $top/one/rootfs/other && -e shared ]]
}

test_binds_of_directories_and_files() {
  mkdir "$top/data"
  echo first >"$top/data/file"
  cp /usr/bin/busybox "$top/data/true"
  launch c "$idle" '.mounts += [
    {destination: "/data", source: "../data", type: "bind", options: ["ro", "noexec"]},
    {destination: "/etc/single", source: "\($top)/data/file", options: ["bind", "rprivate"]},
    {destination: "/etc/void", source: "/dev/null", options: ["bind"]}]'
  prints $'first\nfirst' cordon exec c sh -c 'cat /data/file /etc/single /etc/void'
  exits 1 cordon exec c sh -c 'echo 2>/dev/null >/data/file'
  refuses 126 'permission denied' exec c /data/true
  cordon exec c sh -c 'echo second >/etc/single'
  prints second cat "$top/data/file"
  echo late | tee "$top/data/late" >"$top/c/rootfs/late"
  prints $'late\nlate' cordon exec c sh -c 'cat /data/late /late'
}

test_a_plain_bind_leaves_out_what_is_mounted_below() {
  needs_root
  mkdir -p "$top/data/below"
  bundle c 'echo $(ls /all/below) / $(ls /top/below)' '.mounts += [
    {destination: "/all", source: "../data", options: ["rbind"]},
    {destination: "/top", source: "../data", options: ["bind"]}]'
  prints 'secret /' unshare --mount sh -ec \
    'mount -t tmpfs none "$1/data/below"; touch "$1/data/below/secret"; "$2" --root "$1/state" run -b "$1/c" c' \
    sh "$top" "$binary"
}

test_tmpfs_has_its_size_mode_and_first_files() {
  bundle c 'stat -c "%a %u" /a /b /etc; cat /etc/passwd | wc -l; echo >/etc/passwd
    head -c 2000000 /dev/zero 2>/dev/null >/a/file; stat -c %s /a/file' '.mounts += [
    {destination: "/a", type: "tmpfs", options: ["size=1m", "mode=770", "uid=0"]},
    {destination: "/b", type: "tmpfs", options: ["uid=7"]},
    {destination: "/etc", type: "tmpfs", options: ["tmpcopyup"]}]'
  # The second time, it finds the mount points of the first.
  for _ in 1 2; do prints $'770 0\n1777 7\n755 0\n2\n1048576' cordon run -b "$top/c" c; done
}

test_masked_and_read_only_paths() {
  mkdir -p hidden kept/{inner,free}
  touch hidden/file
  prints '0 0 1 1 0 1' run 'try() { touch $1 2>/dev/null; echo $?; }
    echo $(ls hidden | wc -l) $(cat /proc/cpuinfo /etc/passwd | wc -c) $(try hidden/x) $(try kept/inner/x) \
      $(try kept/free/x) $(ls kept/free | grep -c x)' '
    .mounts += [{destination: "/work/kept/free", type: "tmpfs"}]
    | .linux.maskedPaths = ["/work/hidden", "/proc/cpuinfo", "/etc/passwd", "/none/at/all"]
    | .linux.readonlyPaths = ["/work/kept", "/none"]'
  [[ ! -e kept/free/x ]]
  run true '.mounts += [{destination: "/work/made", type: "tmpfs"}]'
  prints 755 stat -c %a made
}

test_an_image_cannot_lead_a_mount_point_out_of_its_root() {
  mkdir "$top/outside"
  bundle c 'ls -d "$0"/outside/* /outside/* | wc -l' '.process.args += [$top] | .mounts += [
    {destination: "/absolute/tmp", type: "tmpfs"},
    {destination: "/relative/tmp", type: "tmpfs"},
    {destination: "/dangling", source: "config.json", options: ["bind"]}]'
  ln -s "$top/outside" "$top/c/rootfs/absolute"
  ln -s ../../outside "$top/c/rootfs/relative"
  ln -s "$top/outside/file" "$top/c/rootfs/dangling"
  prints 3 cordon run -b "$top/c" c
  prints '' ls "$top/outside"
  ln -sfn absolute "$top/c/rootfs/absolute"
  refuses 1 'Too many levels' run -b "$top/c" c
  bundle c true '.mounts[-1].options += ["ro"] | .mounts += [{destination: "/work/new", type: "tmpfs"}]'
  refuses 1 'cannot make a place to mount /work/new: Read-only' run -b "$top/c" c
  nothing_is_left
}

test_mapped_ids_have_no_power_over_the_hosts() {
  needs_root
  bundle c 'touch /mine; chown 5:6 /mine; stat -c %u:%g /mine private; cat private; touch new' '
    .linux.namespaces += [{type: "user"}]
    | .linux.uidMappings = [{containerID: 0, hostID: 100000, size: 1000}]
    | .linux.gidMappings = [{containerID: 0, hostID: 200000, size: 1000}]
    | .process.capabilities[] += ["CAP_CHOWN", "CAP_DAC_OVERRIDE"]'
  chmod 755 "$top"
  chown -R 100000:200000 "$top/c/rootfs"
  (umask 077 && echo secret >private)
  exits 1 cordon run -b "$top/c" c >"$top/stdout" 2>"$top/stderr"
  prints $'5:6\n65534:65534' cat "$top/stdout"
  prints 2 grep -c 'Permission denied' "$top/stderr"
  prints $'100005:200006\n100000:200000' stat -c %u:%g "$top/c/rootfs/"{mine,work}
}

test_a_user_namespace_can_be_given_by_path() {
  needs_root
  unshare --user sleep 60 &>/dev/null &
  local holder=$!
  eventually prints sleep cat "/proc/$holder/comm"
  echo '0 300000 10' | tee "/proc/$holder/"{uid,gid}_map >/dev/null
  bundle c 'touch /mine; stat -c %u /mine' \
    ".linux.namespaces += [{type: \"user\", path: \"/proc/$holder/ns/user\"}]"
  chmod 755 "$top"
  chown -R 300000:300000 "$top/c/rootfs"
  prints 0 cordon run -b "$top/c" c
  kill "$holder"
  prints 300000 stat -c %u "$top/c/rootfs/mine"
}

test_the_sandboxs_own_devices_can_have_other_names() {
  prints 3 run 'head -c 3 /dev/nothing | wc -c' '.linux.devices = [
    {path: "/dev/nothing", type: "c", major: 1, minor: 5}, {path: "/dev/null", type: "c", major: 1, minor: 3}]'
}

test_sysctls() {
  prints 'set 77' run 'echo $(hostname) $(cat /proc/sys/net/core/somaxconn)' \
    '.linux.sysctl = {"kernel.hostname": "set", "net/core/somaxconn": "77", "net.ipv4.ip_forward": "0"}'
}

test_an_annotation_raises_the_tier_and_never_lowers_it() {
  "$here/../with-kvm" true >/dev/null || skip "/dev/kvm cannot be opened"
  while read -r flag annotation tier; do
    bundle c "$idle" ".annotations = {\"dev.cordon.isolation\": \"$annotation\"}"
    cordon --isolation "$flag" run --detach --pid-file pid -b "$top/c" c &>/dev/null
    prints "$tier" state c isolation
    holder=$(pgrep -P "$(<pid)" -x "cordon-$([[ $tier == kvm ]] && echo sentry || echo monitor)")
    [[ $EUID != 0 || -n $(find "/proc/$holder/fd" -lname anon_inode:kvm-vm) ]]
    prints 1 cordon exec c sh -c 'cat /proc/1/comm | grep -cE "^(sh|sleep)"' </dev/null
    cordon pause c
    cordon resume c
    cordon delete --force c
  done <<'END'
seccomp kvm kvm
microvm seccomp microvm
END
}

test_what_cannot_be_honoured_is_refused_by_name() {
  bundle good true
  mkfifo fifo
  cp -r "$top/good" "$top/c"
  while IFS='|' read -r words filter; do
    jq --arg top "$top" "$filter" "$top/good/config.json" >"$top/c/config.json"
    refuses 1 "$words" create -b "$top/c" c </dev/null
    nothing_is_left
  done <<'END'
ociVersion: Cordon reads version 1|.ociVersion = "2.0.0"
process.args: there is no command|del(.process)
process.args[1]: expected a string|.process.args[1] = 5
process.args[0]: it holds a NUL|.process.args[0] = "a\u0000b"
process.env[0]: expected NAME=VALUE|.process.env = ["A"]
process.cwd: expected an absolute path|.process.cwd = "work"
process.user.uid: expected a whole number|.process.user.uid = -1
process.user.uid: expected a whole number|.process.user.uid = 4294967295
process.rlimits[0].type: there is no such limit|.process.rlimits[0].type = "RLIMIT_X"
process.rlimits[0]: the soft limit is over|.process.rlimits[0].soft = 9999
process.scheduler|.process.scheduler = {policy: "SCHED_FIFO"}
needs --console-socket|.process.terminal = true
root.path: |.root.path = "none"
hostname: it is over 64|.hostname = "x" * 65
mounts: expected an array|.mounts = {}
mounts: there are over 1024|.mounts = [range(1025) | {}]
mounts[0].type: Cordon cannot mount 'nfs'|.mounts[0].type = "nfs"
mounts[0].options[0]: Cordon cannot honour the option 'hidepid=2'|.mounts[0].options = ["hidepid=2"]
mounts[3].options[0]|.mounts[3].options = ["size=lots"]
mounts[6].uidMappings|.mounts[6].uidMappings = [{}]
none: No such file|.mounts[6].source = "none"
fifo is a socket, a FIFO or a device|.mounts[6].source = "\($top)/work/fifo"
/proc/sys: it is an interface of the host's kernel|.mounts[6].source = "/proc/sys"
linux.devices[0]: /dev/kvm is a device of the host's|.linux.devices = [{path: "/dev/kvm", type: "c", major: 10, minor: 232}]
linux.intelRdt|.linux.intelRdt = {closID: "x"}
linux.timeOffsets|.linux.timeOffsets = {boottime: {secs: 1}}
linux.personality.domain|.linux.personality = {domain: "LINUX32"}
linux.resources.cpu.realtimeRuntime|.linux.resources.cpu.realtimeRuntime = 5
linux.resources.memory.limit|.linux.resources.memory.limit = 100000000
linux.resources.unified.../x|.linux.resources.unified = {"../x": "1"}
linux.uidMappings: there is no user namespace|.linux.uidMappings = [{size: 1}]
'pid' is listed twice|.linux.namespaces += [{type: "pid"}]
cannot join a mount namespace|.linux.namespaces[4].path = "/proc/self/ns/mnt"
cannot join the ipc namespace|.linux.namespaces[2].path = "/proc/self/ns/ipc"
network namespace /dev/null: it is not one|.linux.namespaces[1].path = "/dev/null"
sysctl vm.none: Cordon's kernel has no such|.linux.sysctl = {"vm.none": "1"}
sysctl net.ipv4.ip_forward: Cordon's kernel does not take|.linux.sysctl = {"net.ipv4.ip_forward": "1"}
not the name of a sysctl|.linux.sysctl = {"a/../../../work/x": "1"}
hooks.prestart[0].path|.hooks.prestart = [{path: "relative"}]
dev.cordon.isolation: expected seccomp|.annotations = {"dev.cordon.isolation": "none"}
dev.cordon.patching: expected on or off|.annotations = {"dev.cordon.patching": "no"}
END
}

test_malformed_and_oversized_files() {
  bundle c true
  cp "$top/c/config.json" good
  cd "$top/c"
  attempt() { refuses 1 "$1" create c && nothing_is_left; }
  head -c 200 "$top/work/good" >config.json && attempt 'not valid JSON at line'
  : >config.json && attempt 'not valid JSON'
  echo '[]' >config.json && attempt 'not a JSON object'
  printf '{"secret\xff": 1}' >config.json && attempt 'not valid JSON at line 1'
  exits 1 grep secret "$top/stderr"
  printf '{"a": 1e999}' >config.json && attempt 'out of range'
  { cat "$top/work/good" && printf '\0x'; } >config.json && attempt 'NUL'
  head -c 100000 /dev/zero | tr '\0' '[' >config.json && attempt 'nested over 64 deep'
  ln -sf /dev/zero config.json && attempt 'over 4 MiB'
  rm config.json && attempt 'config.json: No such file'
  # As editors on other systems leave it.
  { printf '\xef\xbb\xbf' && jq '.unknown = {a: 1} | .hooks = null' "$top/work/good" | sed 's/$/\r/'; } >config.json
  cordon run c
}

here=$(realpath "$(dirname "$0")")
test_an_annotation_turns_patching_off() {
  local with_python='.mounts += [("/usr", "/lib", "/lib64") | {destination: ., source: ., options: ["rbind", "ro"]}]'
  cat >"$top/work/check.py" <<'END'
import ctypes, os
code = lambda: ctypes.string_at(ctypes.cast(ctypes.CDLL(None).getppid, ctypes.c_void_p), 16)
before = code()
for _ in range(1000): os.getppid()
print(code() == before)
END
  makes_a_vm || prints False run '/usr/bin/python3 check.py' "$with_python"
  prints True run '/usr/bin/python3 check.py' "$with_python"' | .annotations = {"dev.cordon.patching": "off"}'
}

run_tests
