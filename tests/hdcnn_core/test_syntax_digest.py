import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdcnn_core.syntax_digest import syntax_digest

SOURCE = '''
import os.path as p
from . import parts

class Net(Base, flag=None):
    size: int = 0x10
    def forward(self, x, /, *rest, scale=1e-3, **more) -> "Tensor":
        text = """two
lines"""
        name = f"{x!r:>{scale}} and " "more" f"{x:.2f}{{}}{x=}" f"{x:}" u"\\U0001fae8"
        match x:
            case [1, *_] | {"a": None} | None:
                return {**more, 1: b"x", 2: ..., 3: 2j}
        return [y async for y in x[1:, ::2] if not y], lambda *, a, b=True: -a

def empty():
    pass
'''


def digest(source):
    return syntax_digest(ast.parse(source.encode()))


def test_it_is_the_same_in_every_release_and_python_version():
    assert digest(SOURCE) == "284896365a2dcda789df17f63cdd2de50af75fac1e21689e84cc885fd14d7067"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("\nimport", '\ufeff#!/usr/bin/env python\n"""Nets."""\nimport'),
        ("    size", '    """A net."""\n\n    size'),
        ("0x10", "(16)  # type: int"),
        ("pass", '"""Nothing."""'),
        ('"Tensor"', "'Ten' 'sor'"),
        ('u"', '"'),
        ("    ", "\t"),
        ("**more)", "\n**more,\n)"),
    ],
)
def test_comments_docstrings_and_formatting_do_not_count(old, new):
    assert old in SOURCE
    assert digest(SOURCE.replace(old, new)) == digest(SOURCE)


def test_any_change_of_code_counts():
    values = [
        "1",
        "1.0",
        "True",
        "'1'",
        "b'1'",
        "None",
        "''",
        "'None'",
        "[]",
        "()",
        "[[]]",
        "[[], 1]",
        "[[1]]",
    ]
    values += ["f'{a}'", "f'{a!r}'", "f'{a:1}'", "f'{a} '", "a[1:]", "a[:1]", "a - b", "b - a", "f(a, b)"]
    values += ["f(a=b)", "f(a)(b)", "{**a}", "{None: a}", "0x" + "f" * 5000, "+".join("a" * 900)]
    sources = [f"x = {value}" for value in values] + ["if a:\n b()\nc()", "if a:\n b()\n c()"]
    assert len(set(map(digest, sources))) == len(sources)


@given(st.lists(st.text(st.characters(categories=["L", "N", "P", "Zs"])), min_size=2, max_size=2))
def test_text_counts_in_a_string_and_not_in_a_comment(texts):
    assert len({digest(f"x = 1  #! {text}\n".replace("coding", "")) for text in texts}) == 1
    assert len({digest(f"x = {text!r}") for text in texts}) == len(set(texts))
