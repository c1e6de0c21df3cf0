"""resolver.py ADDRESS: a name server that knows only outside.test, which is at ADDRESS too."""

import socket
import struct
import sys

NAME = b"\x07outside\x04test\x00"
TYPE_A = b"\x00\x01"
ANSWER, NO_SUCH_NAME = 0x8180, 0x8183
HEADER_SIZE = 12

server = socket.socket(type=socket.SOCK_DGRAM)
server.bind((sys.argv[1], 53))
while True:
    query, client = server.recvfrom(512)
    question = query[HEADER_SIZE : query.index(0, HEADER_SIZE) + 5]
    records = []
    if question.startswith(NAME + TYPE_A):
        records.append(question + struct.pack("!IH", 60, 4) + socket.inet_aton(sys.argv[1]))
    flags = ANSWER if question.startswith(NAME) else NO_SUCH_NAME
    header = query[:2] + struct.pack("!5H", flags, 1, len(records), 0, 0)
    server.sendto(b"".join([header, question, *records]), client)
