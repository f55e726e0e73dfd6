"""Runs inside the sandbox, with the standard library only: gives a command a terminal of its own.

The user's terminal is never handed in, so nothing confined can type into it or change its settings. Each line of
standard input is `keys HEX` or `size ROWS COLUMNS`, and standard output is what the terminal shows.
"""

import fcntl
import os
import pty
import select
import signal
import struct
import sys
import termios

_CHUNK_BYTES = 1 << 16


def keys_line(keys: bytes) -> bytes:
    return f"keys {keys.hex()}\n".encode()


def size_line(size: os.terminal_size) -> bytes:
    return f"size {size.lines} {size.columns}\n".encode()


def _resize(terminal: int, rows: str, columns: str) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", int(rows), int(columns), 0, 0))


def _relay(terminal: int, child: int) -> int:
    """The command's wait status, once it has ended and all its output is passed on."""
    unread, keys, status = b"", b"", None
    os.set_blocking(terminal, False)
    while True:
        readable, writable, _ = select.select([0, terminal], [terminal] if keys else [], [], 0.1)
        try:
            if terminal in readable:
                if not (shown := os.read(terminal, _CHUNK_BYTES)):
                    break
                sys.stdout.buffer.write(shown)
                sys.stdout.buffer.flush()
            elif status is not None:  # A job in the background may keep the terminal open.
                break
            if writable:
                keys = keys[os.write(terminal, keys) :]
        except BlockingIOError:
            pass
        except OSError:
            break
        if 0 in readable:
            if not (chunk := os.read(0, _CHUNK_BYTES)):
                os.close(terminal)
                break
            *lines, unread = (unread + chunk).split(b"\n")
            for kind, *words in (line.decode().split() for line in lines):
                if kind == "keys":
                    keys += bytes.fromhex(words[0])
                else:
                    _resize(terminal, *words)
        if status is None and (ended := os.waitpid(child, os.WNOHANG))[0]:
            status = ended[1]
    return os.waitpid(child, 0)[1] if status is None else status


if __name__ == "__main__":
    rows, columns, *argv = sys.argv[1:]
    child, terminal = pty.fork()
    if not child:
        _resize(0, rows, columns)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execv(argv[0], argv)
    code = os.waitstatus_to_exitcode(_relay(terminal, child))
    sys.exit(code if code >= 0 else 128 - code)
