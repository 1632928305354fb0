import signal
import subprocess

import pytest

from archtable.embedded.launcher.processes import run


@pytest.fixture(autouse=True)
def handler_restored():
    previous = signal.getsignal(signal.SIGHUP)
    yield
    signal.signal(signal.SIGHUP, previous)


def test_a_signal_that_comes_while_the_program_starts_reaches_it(monkeypatch):
    class Interrupted(subprocess.Popen):
        def __init__(self, *words, **options):
            super().__init__(*words, **options)
            signal.raise_signal(signal.SIGHUP)

    signal.signal(signal.SIGHUP, lambda *_: None)
    monkeypatch.setattr(subprocess, "Popen", Interrupted)
    assert run(["sleep", "20"]) == -signal.SIGHUP


def test_what_nohup_ignores_stays_ignored():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    assert run(["sh", "-c", "kill -HUP $$; exit 7"]) == 7
