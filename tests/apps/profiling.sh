#!/usr/bin/env bash
# A profiler's ticks go to the thread that is using the CPU.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/harness.bash"

cat >program.c <<'EOF'
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

static __thread volatile int ticks;
static void count(int signal) { ticks += signal == SIGPROF; }

static void *work(void *unused) {
  while (ticks < 3) continue;
  return unused;
}

int main(void) {
  signal(SIGPROF, count);
  setitimer(ITIMER_PROF, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
  pthread_t worker;
  pthread_create(&worker, NULL, work, NULL);
  pthread_join(worker, NULL);
  puts("sampled");
}
EOF
gcc -O1 -pthread -o program program.c

check "the busy thread is sampled" <<'EOF'
./program
--- prints
sampled
EOF
