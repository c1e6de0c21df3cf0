// fetch NAME...: prints the front page of each site.
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

static void fetch(const char* name) {
  const struct addrinfo hints = {.ai_flags = AI_ADDRCONFIG, .ai_socktype = SOCK_STREAM};
  struct addrinfo* found;
  const int error = getaddrinfo(name, "80", &hints, &found);
  if (error != 0) {
    puts(error == EAI_NONAME ? "no such host" : gai_strerror(error));
    return;
  }
  const int fd = socket(found->ai_family, SOCK_STREAM, 0);
  if (connect(fd, found->ai_addr, found->ai_addrlen) != 0) {
    perror(name);
    return;
  }
  dprintf(fd, "GET / HTTP/1.0\r\nHost: %s\r\n\r\n", name);
  char response[1000] = {0};
  recv(fd, response, sizeof(response) - 1, MSG_WAITALL);
  const char* body = strstr(response, "\r\n\r\n");
  fputs(body ? body + 4 : response, stdout);
}

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) fetch(argv[i]);
}
