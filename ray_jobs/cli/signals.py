"""Makes SIGTERM stop a run as Ctrl-C does, so that both clean up."""

import signal

STOPPING = (signal.SIGINT, signal.SIGTERM)


def interrupt_on_signals() -> list[int]:
    """Returns a list that gains the number of the signal. A second signal ends the process at once."""
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        for other in STOPPING:
            signal.signal(other, signal.SIG_DFL)
        raise KeyboardInterrupt  # Ray's blocking calls let no exception of our own through

    for number in STOPPING:
        signal.signal(number, interrupt)
    return received
