"""Runs a command on a real pseudo-terminal.

As a script, `terminal.py COLUMNS COMMAND...` prints what the command sent to the terminal, so that
it also works inside the simulated machine.
"""

import os
import pty
import subprocess
import sys
import termios
from array import array
from fcntl import ioctl


def on_a_terminal(argv, columns=80, rows=24, **options):
    ours, theirs = pty.openpty()
    ioctl(theirs, termios.TIOCSWINSZ, array("H", [rows, columns, 0, 0]))
    shown = b""
    with subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs, **options):
        os.close(theirs)
        try:
            while chunk := os.read(ours, 4096):
                shown += chunk
        except OSError:  # This is how Linux ends a terminal's output.
            pass
    os.close(ours)
    return shown.decode().replace("\r\n", "\n")


if __name__ == "__main__":
    print(on_a_terminal(sys.argv[2:], int(sys.argv[1])), end="")
