"""A Python regular expression for tokens, rewritten over symbols so that any client can run it.

Python itself says which characters each part of the pattern takes. Characters that no part tells
apart share an ASCII symbol, which is a word character just if they are.
"""

from __future__ import annotations

import re
import sys

import numpy as np
from numpy.typing import NDArray

from tenfold.errors import UnsupportedError
from tenfold.model.steps.transformers import Tokens

_FLAGS = re.compile(r"\(\?[uis]+\)")
# Every engine reads `syntax` alike. A `set` matches one character.
_PART = re.compile(
    r"""
      (?P<syntax> \(\?: | \((?!\?) | [)|^] | \\[bB] | (?:[*+?] | \{\d+(?:,\d*)?\}) \?? (?![*+?{]) )
    | (?P<set> \[ \^? \]? (?:\\.|[^\]\\])* \] | \\x\w{2} | \\u\w{4} | \\U\w{8}
             | \\[dDsSwWfnrtv\W_] | [^\\\[{(*+?$] )
    """,
    re.VERBOSE | re.DOTALL,
)
_WORD = [code for code in range(128) if re.fullmatch(r"\w", chr(code))]
_OTHER = [code for code in range(128) if code not in _WORD]
_FIX = r"Use a simpler one, such as r'\b\w+\b', or clean the text before the pipeline."


def read_pattern(pattern: str) -> Tokens:
    flags = found[0] if (found := _FLAGS.match(pattern)) else ""
    parts = list(_PART.finditer(pattern, len(flags)))
    if sum(len(part[0]) for part in parts) < len(pattern) - len(flags):
        raise UnsupportedError(
            "its token_pattern has a look-around, a named group, a reference, a possessive repeat, "
            f"a flag or an anchor that clients cannot run. {_FIX}"
        )
    # Engines go on differently after an empty match. Boundaries are left out, as they may hold.
    if re.fullmatch("".join(x[0] for x in parts if x[0] not in (r"\b", r"\B")), ""):
        raise UnsupportedError(f"its token_pattern can match empty text. {_FIX}")
    sets = list(dict.fromkeys([r"\w", *(part[0] for part in parts if part["set"])]))
    alphabet = "".join(map(chr, range(sys.maxunicode + 1)))
    members = np.array([_members(flags, own, alphabet) for own in sets])
    starts = np.flatnonzero(np.append(True, (members[:, 1:] != members[:, :-1]).any(axis=0)))
    kinds, kind_of = np.unique(members[:, starts], axis=1, return_inverse=True)
    is_word, symbols = kinds[0], np.zeros(kinds.shape[1], np.int64)
    for own, codes in ((is_word, _WORD), (~is_word, _OTHER)):
        if own.sum() > len(codes):
            raise UnsupportedError(f"its token_pattern names over {len(codes)} characters. {_FIX}")
        symbols[own] = codes[: own.sum()]
    listed = ("".join(rf"\x{code:02x}" for code in symbols[own]) for own in kinds)
    written = {own: f"[{codes}]" for own, codes in zip(sets, listed, strict=True)}
    rewritten = "".join(written[part[0]] if part["set"] else part[0] for part in parts)
    return Tokens(rewritten, tuple(starts.tolist()), tuple(symbols[kind_of.ravel()].tolist()))


def _members(flags: str, own: str, alphabet: str) -> NDArray[np.bool_]:
    members = np.zeros(len(alphabet), bool)
    for run in re.finditer(f"{flags}(?:{own})+", alphabet):
        members[run.start() : run.end()] = True
    return members
