"""Python source without the bulk that tells nothing of an import: functions' bodies, and tables.

The patterns follow strings and indentation, and no more. Source that misleads them comes out as
invalid Python, so its reader knows to take the whole.
"""

import re

_MAX_NESTING = 3  # of brackets; what has more is kept


def _many(*choices: str) -> str:
    """Any number of these, without backtracking. `*+` on a group is faulty before Python 3.11.5."""
    return f"(?>(?:{'|'.join(choices)})*)"


def _string(quote: str) -> str:
    long = _many(rf"[^{quote}\\]++", r"\\.", f"{quote}(?!{quote * 2})")
    short = _many(rf"[^{quote}\\\n]++", r"\\.")
    return f"{quote * 3}{long}{quote * 3}|{quote}(?!{quote * 2}){short}{quote}"


_COMMENT = r"#[^\n]*+"
_STRING = "|".join(map(_string, "\"'"))
_LINE = _many(r"""[^"'#\\\n]++""", _STRING, _COMMENT, r"\\.") + r"\n"
_DEF = r"(?:async )?def "


def _bracketed(code: str, depth: int = _MAX_NESTING) -> str:
    """Brackets around `code`, strings, comments and more such brackets."""
    inner = [_bracketed(code, depth - 1)] if depth else []
    return r"[(\[{]" + _many(code, _STRING, _COMMENT, *inner) + r"[)\]}]"


_SIGNATURE = _many(r"""[^"'#()\[\]{}:\n]++""", _STRING, _bracketed(r"""[^"'#()\[\]{}]++"""))
_BLANK = rf"[ \t]*+(?:{_COMMENT})?\n"
_BODY = _many(_BLANK, rf"(?P=indent)[ \t]{_LINE}")
# A list, set, dict or tuple of numbers and strings. Parentheses alone do not make a tuple.
_CONSTANTS = r"[\s,:.+-]++|\d\w*+"
_TABLE = rf"(?=[\[{{]|\(\s*+(?:{_COMMENT}\s*+)?\d\w*+,){_bracketed(_CONSTANTS)}"
_PIECE = re.compile(
    rf"(?P<header>(?P<indent>[ \t]*+){_DEF}{_SIGNATURE}:){_BLANK}{_BODY}"
    + rf"|(?P<target>[ \t]*+(?!__all__)\w++) = {_TABLE}{_BLANK}"
    + f"|{_LINE}"
    + _many(rf"(?![ \t]*+(?:{_DEF}|\w++ = [(\[{{])){_LINE}")
    + "|.+",
    re.S,
)


def outline_of(text: str) -> str:
    """The source with `pass` for each body, `()` for plain parameters, and `[]` for each table."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _PIECE.sub(_shortened, f"{text}\n")


def _shortened(piece: re.Match[str]) -> str:
    if header := piece["header"]:
        name, _, signature = header.partition("(")
        # Only an attribute or a call in a default or an annotation takes anything from a module.
        is_idle = "." not in signature and "(" not in signature and "[" not in name
        return f"{name}(): pass\n" if is_idle else f"{header} pass\n"
    return f"{piece['target']} = []\n" if piece["target"] else piece[0]
