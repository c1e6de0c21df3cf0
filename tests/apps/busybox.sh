#!/usr/bin/env bash
# A static program that is a whole system's worth of tools.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/harness.bash"

check applets <<'EOF'
mkdir bin
for applet in $(busybox --list); do ln -s "$(command -v busybox)" "bin/$applet"; done
PATH=$PWD/bin exec sh -e -c '
  mkdir -p tree/sub
  seq 1 5000 >tree/sub/numbers
  tar czf tree.tgz tree
  rm -r tree
  tar xzf tree.tgz
  awk "{ sum += \$1 } END { print sum }" tree/sub/numbers
  sed -i "/0/d" tree/sub/numbers
  find tree -type f | xargs wc -l
  sleep 100 &
  kill -9 $!
  { wait $! || echo "killed: $?"; } 2>/dev/null
  uname -s'
--- prints
12502500
3735 tree/sub/numbers
killed: 137
Linux
EOF
