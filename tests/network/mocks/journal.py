"""What the mocks have seen, one line for each event."""

import threading

_lock = threading.Lock()
_lines = []


def note(*words):
    with _lock:
        _lines.append(" ".join(map(str, words)))


def take():
    """Returns all that was noted since the last call."""
    with _lock:
        text = "".join(line + "\n" for line in _lines)
        _lines.clear()
    return text


def place(address):
    """A socket address as the tests write it: 192.0.2.10:80 or [2001:db8::10]:80."""
    host, port = address[:2]
    host = host.removeprefix("::ffff:")
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
