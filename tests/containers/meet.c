// One of two containers that meet at the files of a volume, or one that ties a knot of sockets.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <linux/futex.h>

static const struct sockaddr_un address = {AF_UNIX, "socket"};

static int* map_page(int fd) { return mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0); }

static int host(void) {
  const int page = open("page", O_RDWR);
  const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  if (flock(page, LOCK_EX) != 0 || write(open("fifo", O_RDWR), "fifo", 4) != 4 ||
      bind(listener, (const struct sockaddr*)&address, sizeof address) != 0 ||
      listen(listener, 1) != 0 || write(accept(listener, NULL, NULL), "socket", 6) != 6) {
    return 1;
  }
  return syscall(SYS_futex, map_page(page), FUTEX_WAIT, 0, NULL) != 0 || puts("woken") < 0;
}

static int guest(void) {
  const int line = socket(AF_UNIX, SOCK_STREAM, 0);
  while (connect(line, (const struct sockaddr*)&address, sizeof address) != 0) usleep(10000);
  char from_socket[8] = "";
  char from_fifo[8] = "";
  if (read(line, from_socket, 6) < 0 || read(open("fifo", O_RDONLY), from_fifo, 4) < 0) return 1;
  const int page = open("page", O_RDONLY);
  const int is_locked = flock(page, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  int* word = map_page(page);
  while (syscall(SYS_futex, word, FUTEX_WAKE, 1) != 1) usleep(10000);
  return printf("%s %s %s futex\n", from_socket, from_fifo, is_locked ? "lock" : "none") < 0;
}

// Sends both ends of a pair, and stdout, over that pair.
static int tangle(void) {
  int fds[3] = {0, 0, STDOUT_FILENO};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, fds) != 0) return 1;
  union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof fds)];
  } control = {{CMSG_LEN(sizeof fds), SOL_SOCKET, SCM_RIGHTS}};
  memcpy(CMSG_DATA(&control.header), fds, sizeof fds);
  struct iovec part = {"x", 1};
  const struct msghdr message = {NULL, 0, &part, 1, &control, sizeof control, 0};
  return sendmsg(fds[0], &message, 0) != 1;
}

int main(int argc, char** argv) {
  const char* role = argc > 1 ? argv[1] : "";
  return strcmp(role, "host") == 0 ? host() : strcmp(role, "guest") == 0 ? guest() : tangle();
}
