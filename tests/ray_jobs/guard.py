"""Loaded as `sitecustomize` by every Python process of a run: it records and stops any outbound call."""

import os
import sys

LOCAL = {"127.0.0.1", "::1", "localhost"}


def guard(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    with open(os.environ["CALLS_LOG"], "a") as log:  # noqa: PTH123
        print("local" if host in LOCAL else f"{host} from {sys.argv[0]}", file=log)
    if host not in LOCAL:
        raise OSError("outbound call")


sys.addaudithook(guard)
