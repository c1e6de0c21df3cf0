"""Services that speak no protocol, or hardly any."""

import socket

import journal


def note_arrival(connection):
    """Notes a connection, and then its first byte. Returns whether one came."""
    where = journal.place(connection.getsockname())
    journal.note("connection", where)
    if not connection.recv(1, socket.MSG_PEEK):
        return False
    journal.note("bytes", where)
    return True


def echo(connection):
    if note_arrival(connection):
        while data := connection.recv(1 << 16):
            connection.sendall(data)


def echo_datagram(data, local):
    journal.note("datagram", journal.place(local))
    return data


def greet(connection):
    """Speaks first, as the servers of SSH and SMTP do."""
    connection.sendall(b"welcome\n")
    echo(connection)


def hang_up(connection):
    """Resets the connection, by closing it with bytes unread."""
    note_arrival(connection)


def count(connection):
    """Answers only after the client's half-close."""
    note_arrival(connection)
    total = 0
    while data := connection.recv(1 << 16):
        total += len(data)
    journal.note("received", total)
    connection.sendall(b"%d\n" % total)
