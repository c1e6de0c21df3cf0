// What busybox lacks.
//   unix_socket PATH TEXT    listens there, and sends TEXT to each caller
//   unix_socket PATH         calls, and prints what it is sent
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int main(int argc, char** argv) {
  if (argc < 2) errx(2, "usage: unix_socket PATH [TEXT]");
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "%s", argv[1]);
  const struct sockaddr* name = (const struct sockaddr*)&address;
  const int fd = socket(AF_UNIX, SOCK_STREAM, 0);

  if (argc == 2) {
    if (connect(fd, name, sizeof address) != 0) err(1, "connect");
    char text[256];
    const ssize_t size = read(fd, text, sizeof text);
    if (size < 0 || write(STDOUT_FILENO, text, (size_t)size) != size) err(1, "copy");
    return 0;
  }

  if (bind(fd, name, sizeof address) != 0 || listen(fd, 1) != 0) err(1, "listen");
  for (;;) {
    const int caller = accept(fd, NULL, NULL);
    if (caller < 0 || write(caller, argv[2], strlen(argv[2])) < 0) err(1, "answer");
    close(caller);
  }
}
