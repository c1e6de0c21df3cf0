#!/usr/bin/env bash
# What is using a file of the workspace when its first change makes a copy of it.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/harness.bash"

cat >program.c <<'EOF'
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PAGE = 4096, PAGES = 2000 };
static char *area;
static volatile int *word;

static void *wait_for_change(void *unused) {
  while (*word == 0) syscall(SYS_futex, word, FUTEX_WAIT, 0, NULL);
  return unused;
}

/* Each call works through many mappings, of which the file's is the last. */
static void *keep_advising(void *unused) {
  while (*word == 0) madvise(area, PAGES * PAGE, MADV_REMOVE);
  return unused;
}

int main(void) {
  area = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  for (int page = 0; page < PAGES; page += 2) mprotect(area + page * PAGE, PAGE, PROT_READ);
  word = mmap(area + (PAGES - 1) * PAGE, PAGE, PROT_READ, MAP_SHARED | MAP_FIXED,
              open("data", O_RDONLY), 0);

  pthread_t waiter, adviser;
  pthread_create(&waiter, NULL, wait_for_change, NULL);
  pthread_create(&adviser, NULL, keep_advising, NULL);
  usleep(50000);
  int *writable = mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, open("data", O_RDWR), 0);
  *writable = 7;
  syscall(SYS_futex, writable, FUTEX_WAKE, 1);
  pthread_join(waiter, NULL);
  pthread_join(adviser, NULL);
  printf("%d\n", *word);
}
EOF
gcc -O1 -pthread -o program program.c
head -c 4096 /dev/zero >data

check "a mapping, a futex and a call in progress all follow the copy" <<'EOF'
./program
--- prints
7
EOF
