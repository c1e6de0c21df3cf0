#!/usr/bin/env bash
# Pipelines, redirections, signals, and job control on a terminal.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/harness.bash"

check pipelines <<'EOF'
seq 100000 | grep 7 | sort -rn | sed -n '1p;$p' | paste -sd,
yes | head -n 2 || echo "statuses: ${PIPESTATUS[*]}"
diff <(seq 3) <(seq 2 4) | tr '\n' ' ' || echo differ
coproc upper { while read -r line; do echo "${line^^}"; done; }
echo quiet >&"${upper[1]}"
read -r answer <&"${upper[0]}"
echo "$answer $(echo "$(echo nested)")"
--- prints
99997,7
y
y
statuses: 141 0
1d0 < 1 3a3 > 4 differ
QUIET nested
EOF

check redirections <<'EOF'
echo one >log
echo two >>log
exec 3<>log
read -r first <&3
echo "$first" >&3
cat log
cat <<<"here string"
mkfifo pipe
echo "through a FIFO" >pipe &
cat pipe
echo "by name" | cat /dev/stdin
--- prints
one
one
here string
through a FIFO
by name
EOF

check signals <<'EOF'
trap 'echo trapped' USR1
kill -USR1 $$
sleep 100 &
kill $!
wait $! || echo "killed: $?"
(exit 7) &
wait $! || echo "exited: $?"
timeout 0.1 sleep 100 || echo "timed out: $?"
--- prints
trapped
killed: 143
exited: 7
timed out: 124
EOF

cat >terminal.py <<'EOF'
import os, pty, re, signal

pid, terminal = pty.fork()
if pid == 0:
    os.execvpe("bash", ["bash", "--norc", "--noediting", "-i"], {**os.environ, "PS1": "ready> "})
signal.alarm(120)
unread = b""

def expect(pattern):
    global unread
    while not (found := re.search(pattern.encode(), unread)):
        unread += os.read(terminal, 4096)
    unread = unread[found.end():]
    return found.group(found.re.groups).decode()

def step(keys, pattern):
    os.write(terminal, keys.encode())
    return expect(pattern)

expect("ready> ")
step("set -b; sed -u s/ping/pong/ | cat\n", "cat\r\n")
print(step("ping 1\n", r"pong \d"))
print(step("\x1a", r"Stopped"))
expect("ready> ")
print(step("jobs\n", r"\[1\]\+ +(Stopped) +sed"))
# In the background, reading the terminal stops it again.
print(step("bg; until jobs -l | grep -q tty; do :; done; jobs -l\n", r"Stopped \(tty input\)"))
expect("ready> ")
step("fg\n", r"fg\r\n.*cat\r\n")
print(step("ping 2\n", r"pong \d"))
step("\x03", "ready> ")
print(step("echo status $?\n", r"status \d+"))
os.write(terminal, b"exit 3\n")
print("exit", os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
EOF

check "job control" <<'EOF'
env --default-signal python3 terminal.py
--- prints
pong 1
Stopped
Stopped
Stopped (tty input)
pong 2
status 130
exit 3
EOF

check "a stopped job is hung up when its shell exits" <<'EOF'
# cat ends only once the job has let go of the pipe.
python3 -c 'import os, signal
job = os.fork()
if job == 0:
    os.setpgid(0, 0)
    os.kill(os.getpid(), signal.SIGSTOP)
    print("continued without a hang-up")
else:
    os.waitpid(job, os.WUNTRACED)' | cat
echo gone
--- prints
gone
EOF
