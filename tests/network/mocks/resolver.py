"""A name server for the zone below."""

import ipaddress
import struct

import journal

SITE = "192.0.2.10"
ELSEWHERE = "198.51.100.20"
PRIVATE = "10.1.2.3"

# harness.sh gives the namespace every address here.
ZONE = {
    "site.test": [SITE],
    "neighbour.test": [SITE],
    "git.test": [SITE],
    "pip.test": [SITE],
    "npm.test": [SITE],
    "wild.test": [SITE],
    "a.wild.test": [SITE],
    "a.b.wild.test": [SITE],
    "notwild.test": [SITE],
    "elsewhere.test": [ELSEWHERE],
    "files.test": [ELSEWHERE],
    "six.test": ["2001:db8::10"],
    "both.test": [SITE, "2001:db8::10"],
    "many.test": [f"203.0.113.{n}" for n in range(1, 101)],
    "private.test": [PRIVATE],
    "private6.test": ["fd12:3456::3"],
    "mapped.test": [f"::ffff:{PRIVATE}"],
    "mixed.test": [PRIVATE, SITE],
    "loopback.test": ["127.0.0.1"],
    "proxy.test": ["10.1.2.8"],
}
ALIASES = {"alias.test": "site.test", "private-alias.test": "private.test"}

A, CNAME, AAAA = 1, 5, 28
TYPES = {A: "A", 2: "NS", 12: "PTR", 15: "MX", 16: "TXT", AAAA: "AAAA", 33: "SRV"}
RESPONSE, TRUNCATED, NO_SUCH_NAME = 0x8180, 0x200, 3
HEADER = struct.Struct("!6H")
MAX_DATAGRAM = 512


def encode(name):
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


def record(name, kind, data):
    return encode(name) + struct.pack("!HHIH", kind, 1, 60, len(data)) + data


def records(name, kind):
    if target := ALIASES.get(name):
        return [record(name, CNAME, encode(target)), *records(target, kind)]
    version = {A: 4, AAAA: 6}.get(kind)
    addresses = map(ipaddress.ip_address, ZONE.get(name, []))
    return [record(name, kind, each.packed) for each in addresses if each.version == version]


def answer(query, limit):
    labels, at = [], HEADER.size
    while size := query[at]:
        labels.append(query[at + 1 : at + 1 + size].decode("ascii", "backslashreplace"))
        at += 1 + size
    (kind,) = struct.unpack_from("!H", query, at + 1)
    question = query[HEADER.size : at + 5]
    name = ".".join(labels)
    journal.note("resolver", TYPES.get(kind, kind), name)

    name = name.lower()
    found = records(name, kind)
    flags = RESPONSE if name in ZONE or name in ALIASES else RESPONSE | NO_SUCH_NAME
    if HEADER.size + len(question) + sum(map(len, found)) > limit:
        found, flags = [], flags | TRUNCATED
    header = HEADER.pack(HEADER.unpack_from(query)[0], flags, 1, len(found), 0, 0)
    return header + question + b"".join(found)


def on_datagram(query, _local):
    return answer(query, MAX_DATAGRAM)


def on_connection(connection):
    with connection.makefile("rb") as stream:
        while length := stream.read(2):
            reply = answer(stream.read(int.from_bytes(length, "big")), 0xFFFF)
            connection.sendall(struct.pack("!H", len(reply)) + reply)
