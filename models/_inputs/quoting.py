"""Column names in backticks. Each is swapped for a plain word before anything parses the formula."""

import keyword
import re

_QUOTED = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`([^`]*)`""", re.DOTALL)
_WORD = re.compile(r"_quoted_((?:[0-9a-f]{2})*)_")


def _is_plain(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name) and not name.isupper()


def hide(formula: str) -> str:
    """The formula with a word in place of each name in backticks. Text in quotes stays as it is."""

    def word(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        return f" {match[1]} " if _is_plain(match[1]) else f" _quoted_{match[1].encode().hex()}_ "

    return _QUOTED.sub(word, formula)


def name(word: str) -> str:
    """The column that a word stands for."""
    return bytes.fromhex(match[1]).decode() if (match := _WORD.fullmatch(word)) else word


def restore(text: str) -> str:
    """An expression as it is shown, with backticks round the names that need them."""

    def shown(match: re.Match[str]) -> str:
        column = name(match[0])
        return column if column.isidentifier() and not keyword.iskeyword(column) else f"`{column}`"

    return _WORD.sub(shown, text)


def is_spelling_of_first_release(key: str, call: str) -> bool:
    """Whether a fit saved by bvmzoo 0.1.0 files this call under that key.

    There, each odd character of a name became an underscore, and ten random letters could follow the name.
    """

    def pattern(match: re.Match[str]) -> str:
        return "_?" + re.sub(r"\W", "_", name(match[0])) + "(_[a-z]{10})?"

    return bool(re.fullmatch(_WORD.sub(pattern, re.escape(call)), key))
