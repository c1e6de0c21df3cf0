// What a reproducer does first, while the C library still works.
#pragma once

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

static void check_kernel(int argc, char** argv) {
  struct utsname name;
  if (uname(&name) == 0 && strstr(name.release, "-cordon")) return;
  if (argc > 1 && strcmp(argv[1], "--any-kernel") == 0) return;
  fputs("This can harm the system that it runs on. Use `cordon do`, or add --any-kernel.\n",
        stderr);
  exit(125);
}

// Leaves a file that is there already. `text` is a link's target, or is written so many times.
static inline void make(const char* path, mode_t mode, const char* text, int repeats) {
  umask(0);
  if (S_ISDIR(mode)) {
    mkdir(path, mode & 07777);
  } else if (S_ISLNK(mode)) {
    if (symlink(text, path) != 0) repeats = 0;
  } else if (mknod(path, mode, 0) == 0 && S_ISREG(mode)) {
    FILE* file = fopen(path, "w");
    while (file && repeats-- > 0) fputs(text, file);
    if (file) fclose(file);
  }
  umask(022);
}
