"""Says what becomes of connections, old and new, once the test has killed the gateway."""

import errno
import socket


def attempt(name, action):
    try:
        action()
        result = "works"
    except socket.gaierror as error:
        result = "EAI_AGAIN" if error.errno == socket.EAI_AGAIN else error
    except OSError as error:
        result = errno.errorcode.get(error.errno, error)
    print(f"{name}: {result}", flush=True)


def write_for_ever(connection):
    while True:
        connection.send(bytes(1 << 16))


socket.setdefaulttimeout(30)
waiting, writing = (socket.create_connection(("site.test", 7)) for _ in range(2))
listener = socket.create_server(("127.0.0.1", 8000))
print("connected", flush=True)
attempt("waiting", lambda: waiting.recv(1))
input()
attempt("writing", lambda: write_for_ever(writing))
attempt("new", lambda: socket.create_connection(("192.0.2.10", 7)))
attempt("lookup", lambda: socket.getaddrinfo("site.test", 7))
attempt("loopback", lambda: socket.create_connection(listener.getsockname()))
