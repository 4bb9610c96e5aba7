"""Turns SIGINT and SIGTERM into an exception, so that a stopped run cleans up like a finished one."""

import signal


class Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.signal = number


def stop_on_signals() -> None:
    def stop(number: int, frame: object) -> None:
        raise Stopped(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
