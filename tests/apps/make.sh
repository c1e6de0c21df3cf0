#!/usr/bin/env bash
# A parallel build with gcc, the program that it makes, and a rebuild.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/harness.bash"

for n in 1 2 3 4 5 6 7 8; do
  echo "int part$n(void) { return $n * $n; }" >"part$n.c"
  echo "int part$n(void);" >>parts.h
done
cat >main.c <<'EOF'
#include <stdio.h>
#include "parts.h"
int main(void) {
  printf("%d\n", part1() + part2() + part3() + part4() + part5() + part6() + part7() + part8());
}
EOF
# shellcheck disable=SC2016 # These are make's variables.
printf '%s\n' \
  'CFLAGS = -O2 -fPIC' \
  'sum: main.o libparts.so ; $(CC) -o $@ main.o -L. -lparts -Wl,-rpath,$(CURDIR)' \
  'libparts.so: $(patsubst %.c,%.o,$(wildcard part*.c)) ; $(CC) -shared -o $@ $^' >Makefile

check "make -j4" <<'EOF'
make -s -j4 CC=gcc
./sum
make -q && echo "up to date"
sed -i 's/8 \* 8/1000/' part8.c
make -j4 CC=gcc | grep -o -- '-o [^ ]*'
./sum
--- prints
204
up to date
-o part8.o
-o libparts.so
-o sum
1140
EOF
