#!/usr/bin/env bash
# gdb, strace and the sanitizers, which all trace.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/harness.bash"

cat >program.c <<'EOF'
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static int total;

static void *add(void *amount) {
  total += (int)(long)amount;
  return NULL;
}

int main(int argc, char **argv) {
  pthread_t thread;
  pthread_create(&thread, NULL, add, (void *)5);
  pthread_join(thread, NULL);
  printf("total %d\n", total);
  fflush(stdout);
  if (argc == 1) return 0;
  // Many are lost, since a stale register could keep any one of them in reach.
  for (int i = 0; i < 100; ++i) ((volatile char *)malloc(8))[atoi(argv[1])] = 0;
  return 0;
}
EOF
gcc -g -pthread -o plain program.c
gcc -g -pthread -fsanitize=address -o checked program.c

check gdb <<'EOF'
gdb -nx -batch -ex 'break add' -ex run -ex 'print (long)amount' -ex next -ex 'print total' \
  -ex 'set var total = 40' -ex continue ./plain 2>&1 |
  grep -oE '^\$.*|hit Breakpoint 1, add|total 40|exited normally'
--- prints
hit Breakpoint 1, add
$1 = 5
$2 = 5
total 40
exited normally
EOF

check strace <<'EOF'
strace -f -qq -a 0 -e trace=mkdir,exit_group -e signal=none -o trace sh -c 'mkdir made; exit 3' || true
sed -E 's/^[0-9]+ +//' trace
strace -qq -o /dev/null -e inject=rmdir:error=EROFS rmdir made || true
--- prints
mkdir("made", 0777) = 0
exit_group(0) = ?
exit_group(3) = ?
rmdir: failed to remove 'made': Read-only file system
EOF

check AddressSanitizer <<'EOF'
./checked
for index in 8 7; do ./checked "$index" 2>&1 | grep -oE 'ERROR: \w+: [a-z-]+' || true; done
--- prints
total 5
ERROR: AddressSanitizer: heap-buffer-overflow
ERROR: LeakSanitizer: detected
EOF
