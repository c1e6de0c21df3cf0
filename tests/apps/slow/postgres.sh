#!/usr/bin/env bash
# PostgreSQL under pgbench, and its recovery after a crash.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/../harness.bash"

ln -s "$fetched/conda/bin" programs

check "transactions balance" --user 65534:65534 --volume "$fetched/conda:$fetched/conda:ro" <<'EOF'
PATH=$(realpath programs):$PATH
cd "$(mktemp -d)"
export PGDATA=$PWD/data PGHOST=$PWD PGDATABASE=postgres
start() { pg_ctl start --silent --log log --options "-h '' -k $PWD"; }
initdb --auth trust >/dev/null
start
pgbench --initialize --quiet 2>/dev/null
pgbench --client 4 --jobs 2 --transactions 250 2>&1 | grep 'actually processed'
pg_ctl stop --silent --mode immediate
start
psql -Atc 'select count(*), sum(delta) = (select sum(abalance) from pgbench_accounts) from pgbench_history'
pg_ctl stop --silent
--- prints
number of transactions actually processed: 1000/1000
1000|t
EOF
