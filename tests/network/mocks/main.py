"""main.py DIRECTORY: starts every mock in the background, and exits once they listen.

Whoever connects to JOURNAL_PORT gets the journal. By then the mocks have dealt with all that had
reached them, so an empty journal means that nothing came, and not that it is late.
"""

import contextlib
import functools
import os
import pathlib
import selectors
import socket
import sys
import threading
import time

import journal
import proxy
import resolver
import streams
import web

JOURNAL_PORT = 1000
RESOLVERS = ["127.0.0.53", "::1", "10.1.2.53", "192.0.2.53"]
ECHOES = ["127.0.0.1", resolver.SITE, resolver.ELSEWHERE, resolver.PRIVATE, "2001:db8::10"]
PATIENCE_SECONDS = 20


def listen(port):
    options = {"family": socket.AF_INET6, "dualstack_ipv6": True, "backlog": socket.SOMAXCONN}
    return socket.create_server(("", port), **options)


def converse(handler, connection):
    # To reset a connection is how a sandbox refuses it.
    with connection, contextlib.suppress(OSError):
        handler(connection)


def accept(handler, listener):
    threading.Thread(target=converse, args=(handler, listener.accept()[0])).start()


def receive(handler, endpoint):
    data, sender = endpoint.recvfrom(1 << 16)
    endpoint.sendto(handler(data, endpoint.getsockname()), sender)


class Mocks:
    def __init__(self):
        self.selector = selectors.DefaultSelector()
        self.inquiries = listen(JOURNAL_PORT)
        self.selector.register(self.inquiries, selectors.EVENT_READ, self.report)

    def tcp(self, port, handler):
        """On every address of the namespace."""
        self.watch(listen(port), functools.partial(accept, handler))

    def udp(self, hosts, port, handler):
        for host in hosts:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            endpoint = socket.socket(family, socket.SOCK_DGRAM)
            endpoint.bind((host, port))
            self.watch(endpoint, functools.partial(receive, handler))

    def watch(self, endpoint, action):
        self.selector.register(endpoint, selectors.EVENT_READ, action)

    def step(self, timeout=None):
        """Returns whether anything had arrived."""
        events = self.selector.select(timeout)
        if events:
            key = events[0][0]
            key.data(key.fileobj)
        return bool(events)

    def report(self, listener):
        with listener.accept()[0] as inquirer:
            deadline = time.monotonic() + PATIENCE_SECONDS
            # In this order, because a thread's last act may be to call another mock.
            while threading.active_count() > 1 or self.step(0):
                if time.monotonic() > deadline:
                    journal.note("a connection was left open")
                    break
                self.step(0.002)
            inquirer.sendall(journal.take().encode())


def main():
    sites = web.Sites(pathlib.Path(sys.argv[1]))
    mocks = Mocks()
    mocks.udp(RESOLVERS, 53, resolver.on_datagram)
    mocks.tcp(53, resolver.on_connection)
    for port in 7, 443:
        mocks.udp(ECHOES, port, streams.echo_datagram)
    mocks.tcp(7, streams.echo)
    mocks.tcp(9, streams.count)
    mocks.tcp(13, streams.hang_up)
    mocks.tcp(22, streams.greet)
    for port in 80, 8080:
        mocks.tcp(port, sites.http)
    for port in 443, 8443:
        mocks.tcp(port, sites.https)
    mocks.tcp(3128, proxy.on_connection)
    if os.fork() == 0:
        while True:
            mocks.step()


if __name__ == "__main__":
    main()
