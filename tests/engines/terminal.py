"""terminal.py COMMAND...: types at the shell that COMMAND starts in a container, on a terminal."""

import fcntl
import os
import pty
import re
import select
import struct
import sys
import termios
import time

PATIENCE = 30


class Terminal:
    def __init__(self, command):
        self.unread = b""
        self.pid, self.master = pty.fork()
        if self.pid == 0:
            set_size(0, 31, 101)
            os.execvp(command[0], command)

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, pattern):
        deadline = time.monotonic() + PATIENCE
        while not (match := re.search(pattern.encode(), self.unread)):
            if not (output := self.read(deadline)):
                sys.exit(f"expected {pattern!r} on the terminal, after {self.unread!r}")
            self.unread += output
        self.unread = self.unread[match.end() :]

    def read(self, deadline):
        """Returns nothing at the deadline, or once the other side is closed."""
        if not select.select([self.master], [], [], max(0, deadline - time.monotonic()))[0]:
            return b""
        try:
            return os.read(self.master, 4096)
        except OSError:
            return b""

    def run(self, line, answer):
        self.type(line + "\r")
        self.expect(answer + r"\r+\n(?s:.*)# ")

    def wait(self):
        deadline = time.monotonic() + PATIENCE
        while self.read(deadline):
            pass
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


def set_size(descriptor, rows, columns):
    fcntl.ioctl(descriptor, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))


def expect_size(terminal, rows, columns):
    """An engine passes the size on in its own time."""
    wait = f'until [ "$(stty size)" = "{rows} {columns}" ]; do sleep 0.05; done'
    terminal.run(f"{wait}; echo size:$(stty size)", f"size:{rows} {columns}")


def main():
    terminal = Terminal(sys.argv[1:])
    terminal.expect("# ")
    terminal.run("[ -t 0 -a -t 1 -a -t 2 ] && echo $(tty) >/dev/tty", r"/dev/pts/\d+")
    expect_size(terminal, 31, 101)
    set_size(terminal.master, 41, 121)
    expect_size(terminal, 41, 121)

    terminal.type("sh -c 'echo $((6 * 7)); exec sleep 600'\r")
    terminal.expect("42\r")
    terminal.type("\x03")
    terminal.expect("# ")
    terminal.run("echo status:$?", "status:130")

    terminal.type("exit 7\r")
    if (status := terminal.wait()) != 7:
        sys.exit(f"the shell exited with 7, but the engine with {status}")


main()
