"""Starting a program so that its caller cannot tell that we stand between them."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, NoReturn

_PASSED_ON = (
    signal.SIGINT,
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGUSR1,
    signal.SIGUSR2,
)


@contextmanager
def passing_signals(
    command: Sequence[str],
    variables: Mapping[str, str] | None = None,
    errors: IO[bytes] | int | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """We listen before it starts, or a signal in between would end us and leave it running."""
    process: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, _: object) -> None:
        if process:
            process.send_signal(number)
        else:
            early.append(number)

    # It must inherit what we were told to ignore, as by nohup.
    heard = [each for each in _PASSED_ON if signal.getsignal(each) != signal.SIG_IGN]
    previous = {number: signal.signal(number, pass_on) for number in heard}
    try:
        # make's job server travels on open descriptors.
        with subprocess.Popen(command, env=variables, stderr=errors, close_fds=False) as process:
            for number in early:
                process.send_signal(number)
            yield process
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def run(
    command: Sequence[str],
    variables: Mapping[str, str] | None = None,
    errors: IO[bytes] | None = None,
) -> int:
    with passing_signals(command, variables, errors) as process:
        return process.wait()


def become(command: list[str]) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(command[0], command)


def end_with(code: int) -> NoReturn:
    """A negative code is a signal. A shell or make must see that the same one struck."""
    if code < 0:
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    sys.exit(code)
