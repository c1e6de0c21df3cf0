"""An HTTP proxy that wants a password, and does nothing but CONNECT."""

import base64
import http.client
import select
import socket

import journal
import resolver

CREDENTIALS = b"employee:p@ss-w0rd"
AUTHORIZATION = "Basic " + base64.b64encode(CREDENTIALS).decode()
# In many companies, only the proxy can look up the names of the outside world.
ZONE = resolver.ZONE | {"beyond.test": [resolver.ELSEWHERE]}


def reply(client, status):
    client.sendall(f"HTTP/1.1 {status}\r\nVia: the-mock-proxy\r\n\r\n".encode())


def relay(first, second):
    peers = {first: second, second: first}
    while peers:
        for source in select.select(list(peers), [], [])[0]:
            if data := source.recv(1 << 16):
                peers[source].sendall(data)
            else:
                peers.pop(source).shutdown(socket.SHUT_WR)


def on_connection(client):
    with client.makefile("rb", buffering=0) as stream:
        method, target, _ = stream.readline().decode().split()
        is_known = http.client.parse_headers(stream)["Proxy-Authorization"] == AUTHORIZATION
    journal.note("proxy", method, target, "authorized" if is_known else "unauthorized")
    if not is_known:
        reply(client, "407 Proxy Authentication Required")
        return
    host, _, port = target.rpartition(":")
    try:
        server = socket.create_connection((ZONE.get(host, [host.strip("[]")])[0], port))
    except OSError:
        reply(client, "502 Bad Gateway")
        return
    with server:
        reply(client, "200 Connection established")
        relay(client, server)
