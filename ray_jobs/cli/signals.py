"""Makes SIGTERM stop a run as Ctrl-C does, so that both clean up."""

import signal

STOPPING = (signal.SIGINT, signal.SIGTERM)


def interrupt_on_signals() -> list[int]:
    """Install the handlers, and return the list to which they add the signal. A second signal is fatal."""
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        for other in STOPPING:
            signal.signal(other, signal.SIG_DFL)
        raise KeyboardInterrupt  # Ray's blocking calls let no exception of our own through

    for number in STOPPING:
        signal.signal(number, interrupt)
    return received
