"""Times two ways of doing one thing in turn, so that a busy machine slows them alike."""

import statistics
import time


def spread(values, digits=2):
    median, low, high = (f"{pick(values):,.{digits}f}" for pick in (statistics.median, min, max))
    return f"{median} ({low} to {high})"


def side_by_side(name, baseline, ours, rounds):
    """Gives what each returned last."""
    seconds, found = ([], []), [None, None]
    for _ in range(rounds):
        for side, work in enumerate((baseline, ours)):
            started = time.perf_counter()
            found[side] = work()
            seconds[side].append(time.perf_counter() - started)
    ratios = [slow / fast for slow, fast in zip(*seconds, strict=True)]
    print(f"{name}: {spread(ratios)} times as fast; {spread(seconds[1])} s against {spread(seconds[0])} s")
    return found
