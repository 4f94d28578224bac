"""Rewrites a Java regular expression for the `regex` package, and tells whether RE2 would read it alike.

Flags are worked into the atoms, since the three engines give them different meanings.
"""

import re
from contextlib import suppress

LINE_ENDS = "\n\r\x85\u2028\u2029"
_INSIDE_CRLF = "(?<=\r)\n"
_LAST_LINE_END = rf"(?=(?:\r\n|[{LINE_ENDS}])?\Z)(?!{_INSIDE_CRLF})"
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "a": "\a", "e": "\x1b"}
_SETS = {
    "d": "0-9", "w": "0-9A-Za-z_", "s": " \t-\r", "v": "\n-\r\x85\u2028\u2029",
    "h": " \t\xa0\u1680\u180e\u2000-\u200a\u202f\u205f\u3000",
}  # fmt: skip
_POSIX = {
    "Lower": "a-z", "Upper": "A-Z", "ASCII": r"\x00-\x7f", "Alpha": "A-Za-z", "Digit": "0-9", "Alnum": "0-9A-Za-z",
    "Punct": r"!-/:-@\[-`\{-\~", "Graph": r"!-\~", "Print": r" -\~", "Blank": " \t", "Cntrl": r"\x00-\x1f\x7f",
    "XDigit": "0-9A-Fa-f", "Space": _SETS["s"],
}  # fmt: skip
_JAVA_PROPERTIES = {
    "javaLowerCase": r"\p{Lowercase}", "javaUpperCase": r"\p{Uppercase}", "javaLetter": r"\p{L}",
    "javaDigit": r"\p{Nd}", "javaLetterOrDigit": r"\p{L}\p{Nd}", "javaAlphabetic": r"\p{Alphabetic}",
}  # fmt: skip
_WORD = r"[\p{L}\p{Nd}\p{Mn}_]"  # For \b, Java counts every letter, though \w has only those of ASCII.
_BOUNDARY = f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))"
_ANCHORS = {
    "b": _BOUNDARY, "B": f"(?!{_BOUNDARY})", "A": r"\A", "G": r"\G", "z": r"\Z", "Z": _LAST_LINE_END,
    "R": f"(?:\r\n|[{_SETS['v']}])", "X": r"\X",
}  # fmt: skip


class InvalidPatternError(ValueError):
    """Java refuses the pattern too."""


def _escaped(character: str) -> str:
    return "\\" + character if character in r"\.^$*+?()[]{}|-&~:" else character


class Translation:
    """`portable` says that RE2 matches alike, with `for_re2`, any text that does not end in a line break."""

    def __init__(self, pattern: str) -> None:
        self._text = re.sub(r"(?s)\\Q(.*?)(?:\\E|\Z)|\\.", self._unquoted, pattern)
        self._at, self._flags, self._groups = 0, frozenset[str](), 0
        self.portable = True
        self.for_regex = self._sequence()
        if self._at < len(self._text):
            raise InvalidPatternError("a ) has no (")
        self.for_re2 = self.for_regex.replace(_LAST_LINE_END, "$")

    @staticmethod
    def _unquoted(found: re.Match[str]) -> str:
        return found[0] if found[1] is None else "".join(f"\\x{{{ord(c):x}}}" for c in found[1])

    def _take(self, spelling: str) -> re.Match[str] | None:
        if "x" in self._flags and (blank := re.compile(r"(?:[ \t-\r]|#[^\n]*)+").match(self._text, self._at)):
            self._at = blank.end()
        if found := re.compile(spelling, re.DOTALL).match(self._text, self._at):
            self._at = found.end()
        return found

    def _special(self, translated: str) -> str:
        self.portable = False
        return translated

    def _sequence(self) -> str:
        pieces = []
        while not self._take(r"(?=\)|\Z)"):
            if self._take(r"\|"):
                pieces.append("|")
            elif flags := self._take(r"\(\?([idmsuxU]*)(?:-([idmsuxU]*))?\)"):
                self._flags = (self._flags | set(flags[1])) - set(flags[2] or "")
            else:
                pieces.append(self._atom())
                if repeat := self._take(r"([*+?]|\{\d+(?:,\d*)?\})([?+]?)"):
                    # RE2 limits counts, and ends a loop over a group that may be empty in another way.
                    looped = pieces[-1][0] == "(" and re.search(r"[*?|]\)|\(\||\(\?:\||\{0", pieces[-1])
                    self.portable &= not (repeat[2] == "+" or re.search(r"\d{3}", repeat[1]) or looped)
                    self.portable &= not (repeat[1][0] == "{" and "{" in pieces[-1])
                    pieces.append(repeat[0])
        return "".join(pieces)

    def _atom(self) -> str:
        ends = "\n" if "d" in self._flags else LINE_ENDS
        if self._take(r"\("):
            return self._group()
        if self._take(r"\["):
            return self._folded(self._set())
        if self._take(r"\."):
            return "(?s:.)" if "s" in self._flags else f"[^{ends}]"
        if self._take(r"\^"):
            return self._special(rf"(?<![^{ends}])(?!\Z|{_INSIDE_CRLF})") if "m" in self._flags else "^"
        if self._take(r"\$"):
            if "m" in self._flags:
                return self._special(f"(?![^{ends}])" + ("" if "d" in self._flags else f"(?!{_INSIDE_CRLF})"))
            return self._special(r"(?=\n?\Z)") if "d" in self._flags else _LAST_LINE_END
        if found := self._take(r"\\([bBAGzZRX])"):
            return self._special(_ANCHORS[found[1]])
        if found := self._take(r"\\k<([A-Za-z][A-Za-z0-9]*)>|\\([1-9]\d|[1-9])"):
            name = found[1] or found[2]
            if found[2] and len(name) == 2 and int(name) > self._groups:
                name, self._at = name[0], self._at - 1
            return self._special(f"(?{'i' if 'i' in self._flags else ''}:\\g<{name}>)")
        if self._take("[*+?{]"):
            raise InvalidPatternError("a repetition is malformed, or has nothing to repeat")
        if named := self._named_set():
            return self._folded(named if named[0] == "[" else f"[{named}]")
        character = self._character()
        members = self._range(character, character)
        return self._folded(f"[{members}]" if members != _escaped(character) else members)

    def _folded(self, atom: str) -> str:
        return self._special(f"(?i-f:{atom})") if "i" in self._flags and self._flags & {"u", "U"} else atom

    def _group(self) -> str:
        outer, opening = self._flags, "("
        if found := self._take(r"\?([idmsuxU]*)(?:-([idmsuxU]*))?:"):
            self._flags, opening = (outer | set(found[1])) - set(found[2] or ""), "(?:"
        elif found := self._take(r"\?(?:<?[=!]|>)"):
            opening = self._special("(" + found[0])
        else:
            self._groups += 1
            if found := self._take(r"\?<([A-Za-z][A-Za-z0-9]*)>"):
                opening = f"(?P<{found[1]}>"
        inner = self._sequence()
        self._flags = outer
        if not self._take(r"\)"):
            raise InvalidPatternError("a ( is not closed")
        return f"{opening}{inner})"

    def _set(self) -> str:
        negated, operands = self._take(r"\^"), [""]
        while not (any(operands) and self._take(r"\]")):
            if self._take("&&"):
                operands.append("")
            elif self._take(r"\["):
                operands[-1] += self._special(self._set())
            elif named := self._named_set():
                operands[-1] += self._special(named) if named[0] == "[" else named
            else:
                low = self._character()
                high = self._character() if self._take(r"-(?![\[\]])") else low
                if high < low:
                    raise InvalidPatternError(f"the range {low}-{high} runs backwards")
                operands[-1] += self._range(low, high)
        members = operands[0]
        if len(operands) > 1:
            members = self._special(f"[{'&&'.join(f'[{operand}]' for operand in operands if operand)}]")
        return f"[{'^' if negated else ''}{members}]"

    def _range(self, low: str, high: str) -> str:
        members = _escaped(low) if low == high else f"{_escaped(low)}-{_escaped(high)}"
        if "i" in self._flags:  # Without the flag u, only the letters of ASCII have two cases.
            members += "".join(
                c.swapcase() for c in map(chr, range(65, 123)) if c.isalpha() and low <= c <= high
            )
        return members

    def _named_set(self) -> str:
        """Returns a set's members, or a whole set in brackets if it is negated."""
        if found := self._take(r"\\([dDwWsShHvV])"):
            letter = found[1].lower()
            members = (
                self._special("\\" + letter) if "U" in self._flags and letter in "dws" else _SETS[letter]
            )
        elif found := self._take(r"\\([pP])(?:\{([^}]+)\}|([A-Z]))"):
            name = found[2] or found[3]
            if name in _POSIX and "U" not in self._flags:
                members = _POSIX["Alpha" if "i" in self._flags and name in ("Lower", "Upper") else name]
            elif name in _JAVA_PROPERTIES:
                members = self._special(_JAVA_PROPERTIES[name])
            elif name in _POSIX or re.fullmatch(r"[CLMNPSZ][a-zC]?|I[sn].+|\w+=.+", name):
                members = self._special(f"\\p{{{re.sub('^Is(?=[CLMNPSZ][a-z]?$)', '', name)}}}")
            else:
                raise (ValueError if name.startswith("java") else InvalidPatternError)(
                    f"{found[0]} is unknown"
                )
        else:
            return ""
        return f"[^{members}]" if found[1].isupper() else members

    def _character(self) -> str:
        if found := self._take(r"\\u([dD][89abAB]\w\w)\\u([dD][c-fC-F]\w\w)"):
            with suppress(ValueError):
                return bytes.fromhex(found[1] + found[2]).decode("utf-16-be")
        elif found := self._take(
            r"\\(?:x\{([\da-fA-F]{1,5}|10[\da-fA-F]{4})\}|x([\da-fA-F]{2})|u([\da-fA-F]{4}))"
        ):
            code = int(found[1] or found[2] or found[3], 16)
            self.portable &= not 0xD800 <= code <= 0xDFFF
            return chr(code)
        elif found := self._take(r"\\0([0-3][0-7]{2}|[0-7]{1,2})|\\c(.)"):
            return chr(int(found[1], 8) if found[1] else ord(found[2]) ^ 64)
        elif self._take(r"\\N\{"):
            raise ValueError("a character cannot be given by its name")
        elif found := self._take(r"\\([tnrfae])|\\([^A-Za-z0-9])|([^\\])"):
            return _CONTROLS[found[1]] if found[1] else found[2] or found[3]
        raise InvalidPatternError("an escape is unknown, or a [ is not closed")
