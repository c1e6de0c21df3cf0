#!/usr/bin/env bash
# Four processes write one database in WAL mode, which needs locks and shared mappings.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/harness.bash"

create() {
  sqlite3 "$1" 'PRAGMA journal_mode = WAL' 'CREATE TABLE log (writer, filler)' \
    'CREATE TABLE counter (value)' 'INSERT INTO counter VALUES (0)' >/dev/null
}

cat >contend <<'EOF'
transactions() {
  echo .timeout 200000
  for _ in $(seq 100); do
    echo "BEGIN IMMEDIATE; UPDATE counter SET value = value + 1;"
    echo "INSERT INTO log VALUES ($1, randomblob(3000)); COMMIT;"
  done
}
writers=()
for writer in 1 2 3 4; do
  transactions "$writer" | sqlite3 -bail "$database" &
  writers+=($!)
done
for writer in "${writers[@]}"; do wait "$writer"; done
sqlite3 "$database" 'PRAGMA journal_mode' 'PRAGMA integrity_check' 'SELECT value FROM counter' \
  'SELECT group_concat(n) FROM (SELECT count(*) AS n FROM log GROUP BY writer)'
EOF

# try NAME DATABASE [OPTION...]
try() {
  create "$2"
  check "$1" "${@:3}" <<EOF
database=${2@Q}
source contend
--- prints
wal
ok
400
100,100,100,100
EOF
}

try "in the workspace" data.db

volume=$scratch/volume
mkdir "$volume"
try "on a writable volume" "$volume/data.db" -v "$volume:$volume:rw"
[[ $(sqlite3 "$volume/data.db" 'PRAGMA integrity_check' 'SELECT count(*) FROM log') == $'ok\n400' ]] ||
  fail "the host does not have the volume's rows"
