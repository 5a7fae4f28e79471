"""The process entry point."""

import gc
import os
import sys


def _guard_imports() -> None:
    """Users have their own json.py, and `python -m` or PYTHONPATH can put it before the real one.

    So the current folder leaves the path, and those of PYTHONPATH go behind the others.
    """
    home = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
    try:
        here = os.getcwd()
        given = {os.path.realpath(entry) for entry in os.environ["PYTHONPATH"].split(os.pathsep)}
    except KeyError:
        given = set()
    except OSError:  # the current folder was deleted
        sys.path[:] = filter(os.path.isabs, sys.path)
        return
    first, last = [], []
    for entry in sys.path:
        real = os.path.realpath(entry)
        is_pythons = real.endswith("-packages") or os.path.isfile(os.path.join(real, "os.py"))
        if is_pythons or real not in (here, *given):
            first.append(entry)
        elif real != here or real == home:
            last.append(entry)
    sys.path[:] = first + last


def main() -> None:
    _guard_imports()
    gc.set_threshold(200_000)  # start-up makes no garbage worth the collector's time
    from accel_doctor.cli.interrupts import signal_behind, unwind_on_signals

    try:
        unwind_on_signals()
        from accel_doctor.cli.app import invoke

        # No teardown: a probe's thread may still be stuck in a system call.
        os._exit(invoke(sys.argv[1:]))
    except BaseException as error:
        if number := signal_behind(error):
            os._exit(128 + number)
        raise


if __name__ == "__main__":
    main()
