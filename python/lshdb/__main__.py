"""The `lshdb` command."""

import signal
import sys

from lshdb import _lshdb


def main() -> None:
    # Python's own handler would only note a Ctrl-C, for when the command has ended. An ignored one stays so.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_lshdb.command(sys.argv))


if __name__ == "__main__":
    main()
