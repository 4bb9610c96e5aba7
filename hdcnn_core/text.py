"""Decodes text files of unknown encoding."""

from bs4.dammit import UnicodeDammit


def as_text(content: bytes) -> str:
    """Decode by the byte order mark, or else as UTF-8, or else as Windows-1252, which Excel writes."""
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
