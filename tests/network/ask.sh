#!/usr/bin/env bash
# --ask and --audit, for connections.
# shellcheck source=tests/network/harness.sh
source "$(dirname "$0")/harness.sh"

# answering ANSWERS ACTIONS [OPTION...]: probes on a terminal, and writes the questions to
# $top/questions. Fails unless there is one for each answer.
answering() {
  timeout 60 python3 -c '
import os, pty, sys
answers, questions, screen = sys.argv[1].split(), open(sys.argv[2], "w"), ""
pid, terminal = pty.fork()
if pid == 0:
    os.dup2(3, 1)
    os.execv(sys.argv[3], sys.argv[3:])
while True:
    try:
        screen += os.read(terminal, 4096).decode()
    except OSError:
        sys.exit(len(answers) or os.wait()[1])
    if screen.endswith("[n]o: "):
        print(screen[screen.rindex("cordon: "):], file=questions)
        os.write(terminal, answers.pop(0).encode() + b"\n")
        screen = ""
' "$1" "$top/questions" "$binary" 'do' --ask "${@:3}" -- sh -c "./probe $2" 3>&1
}

test_once_is_one_connection_and_no_is_remembered() {
  local call='tcp 192.0.2.10 7'
  prints "$(lines echoed echoed ECONNREFUSED ECONNREFUSED)" \
    answering 'o once no' "$call , $call , $call , $call"
  prints 3 grep -c '192.0.2.10:7' "$top/questions"
}

test_always_is_for_that_destination_alone() {
  prints "$(lines echoed echoed EAI_NONAME)" \
    answering 'a n' 'tcp site.test 7 , tcp site.test 7 , tcp elsewhere.test 7'
  saw_only '.*(site.test|192.0.2.10).*'
}

test_without_a_terminal_the_answer_is_no() {
  prints ECONNREFUSED setsid -w "$binary" 'do' --ask ./probe tcp 192.0.2.10 7 2>"$top/stderr"
  said 'there is no terminal'
  saw_nothing
}

test_the_audit_has_connections_refusals_and_answers() {
  answering n 'tcp site.test 7 , udp 192.0.2.20 7' --allow-net site.test --audit ../audit >/dev/null
  prints "$(lines 'gateway connect tcp site.test 7' 'launcher answer udp 192.0.2.20 7' \
    'gateway refusal udp 192.0.2.20 7')" python3 -c '
import json
for r in map(json.loads, open("../audit")):
    if "protocol" in r:
        print(r["role"], r["event"], r["protocol"], r.get("name") or r["address"], r["port"])'
}

run_tests
