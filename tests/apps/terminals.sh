#!/usr/bin/env bash
# tmux, screen and vim, on pseudo-terminals.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/harness.bash"

check "vim in tmux" <<'EOF'
tmux() { command tmux -S "$PWD/socket" -f /dev/null "$@"; }
await() { until tmux capture-pane -p | grep -e "$1" >/dev/null; do sleep 0.1; done; }
tmux new-session -d -x 80 -y 24 'PS1=ready: bash --norc'
await ready:
tmux send-keys 'vim --clean note' Enter
await New
tmux send-keys 'ifirst' Enter second Escape
await second
tmux send-keys C-z
await Stopped
tmux send-keys fg Enter
await second
tmux send-keys ':%!sort -r' Enter ':wq' Enter
await ready:
tmux resize-window -x 100 -y 30
tmux send-keys 'until stty size | grep 100; do sleep 0.1; done' Enter
await '^30 100'
tmux kill-server
cat note
--- prints
second
first
EOF

check screen <<'EOF'
export SCREENDIR=$PWD/sockets
mkdir -m 700 sockets
screen -dmS work sh -c 'read -r line; echo "$line on $(tty | cut -d / -f 3)" >part; mv part typed'
until screen -S work -X stuff 'hello\n' >/dev/null; do sleep 0.1; done
until [[ -e typed ]]; do sleep 0.1; done
cat typed
--- prints
hello on pts
EOF
