#!/usr/bin/env bash
# A sandbox in the sandbox, as coding agents and Flatpak make them.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/harness.bash"

echo visible >shared
echo hidden >secret

check "every namespace" <<'EOF'
bwrap --unshare-all --uid 77 --hostname inner --die-with-parent --ro-bind /usr /usr \
  --symlink usr/lib /lib --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp \
  --ro-bind shared /data/shared --chdir /data /usr/bin/sh -c '
    echo $$ $(id -u) $(uname -n) /proc/[0-9]*
    ls
    cat shared
    (echo changed >shared) 2>&1 | grep -o "Read-only file system"
    echo private >/tmp/file && cat /tmp/file'
--- prints
2 77 inner /proc/1 /proc/2
shared
visible
Read-only file system
private
EOF
