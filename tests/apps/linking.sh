#!/usr/bin/env bash
# One C program, linked in each of the ways that the loader has to know.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/harness.bash"

cat >program.c <<'EOF'
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static __thread long own = 10;
static volatile sig_atomic_t caught;
static char zeros[1 << 20];

static void catch(int signal) { caught = signal; }
static void *add(void *amount) { return (void *)(own += (long)amount); }

int main(int argc, char **argv) {
  if (argc > 1) return atoi(argv[1]);

  long sum = 0;
  pthread_t threads[4];
  for (long i = 0; i < 4; ++i) pthread_create(&threads[i], NULL, add, (void *)i);
  for (int i = 0; i < 4; ++i) {
    void *result;
    pthread_join(threads[i], &result);
    sum += (long)result;
  }

  signal(SIGUSR1, catch);
  raise(SIGUSR1);

  int status = 0;
  if (fork() == 0) _exit(execl("/proc/self/exe", argv[0], "5", (char *)NULL));
  wait(&status);

  struct timespec before, after;
  clock_gettime(CLOCK_MONOTONIC, &before);
  usleep(2000);
  clock_gettime(CLOCK_MONOTONIC, &after);
  const long slept = (after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec;

  printf("threads %ld own %ld signal %d child %d slept %d bss %d\n", sum, own, (int)caught,
         WEXITSTATUS(status), slept >= 2000000, zeros[sizeof zeros - argc]);
  return 0;
}
EOF

try() {
  local name=$1
  shift
  "$@" -O1 -pthread -o "$name" program.c
  check "$name" <<EOF
./$name
--- prints
threads 46 own 10 signal 10 child 5 slept 1 bss 0
EOF
}

try glibc-pie gcc -fPIE -pie
try glibc-no-pie gcc -fno-PIE -no-pie
try glibc-static gcc -static
try glibc-static-pie gcc -fPIE -static-pie
try musl-dynamic musl-gcc
try musl-static musl-gcc -static

check "a musl toolchain" <<'EOF'
echo 'int answer(void) { return 42; }' >answer.c
cat >load.c <<'C'
#include <dlfcn.h>
#include <stdio.h>
int main(void) { printf("%d\n", ((int (*)(void))dlsym(dlopen("./answer.so", RTLD_NOW), "answer"))()); }
C
musl-gcc -shared -fPIC -o answer.so answer.c
musl-gcc -o load load.c
./load
/lib/ld-musl-x86_64.so.1 ./load
--- prints
42
42
EOF
