"""Text files as people save them."""

from bs4.dammit import UnicodeDammit


def as_text(content: bytes) -> str:
    """As a byte order mark says; else UTF-8; else the code page in which Windows and Excel save."""
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
