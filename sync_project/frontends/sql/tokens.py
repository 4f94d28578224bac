"""Cuts script text into tokens."""

import re
from enum import Enum, auto
from typing import NamedTuple

MAX_NESTING = 64
CURLY_QUOTES = "‘’‚‛“”„‟«»′´＇＂"
VARIABLE = re.compile(r"\$\{(?i:vars)\.([A-Za-z0-9_.-]+)\}")


class TokenKind(Enum):
    WORD = auto()
    QUOTED_NAME = auto()
    STRING = auto()
    SYMBOL = auto()
    FAULT = auto()
    END = auto()


class Token(NamedTuple):
    """`text` is without quotes. For a fault it is a key of `FAULTS`."""

    kind: TokenKind
    text: str
    start: int
    end: int


FAULTS = {
    "spaced_hint": (
        "This is neither a hint nor plainly a comment, because of the space before the plus sign.",
        "Write /*+ for a hint, or take out the plus sign for a comment.",
    ),
    "hint_in_comment": (
        "This comment runs into a hint, whose */ would end it.",
        "Close the comment before the hint. To switch off a statement, start each of its lines with --.",
    ),
    "open_comment": ("This comment is never closed.", "End it with */."),
    "open_string": (
        "The quote that starts here is not closed where it should be.",
        "Add the missing quote. Write a quote inside text as two quotes (''); a backslash does not escape.",
    ),
    "open_name": ("The backtick that starts here is not closed on its line.", "Add the missing backtick."),
    "curly_quote": (
        "There is a typographic (curly) quote here, as word processors write them.",
        "Put text in straight single quotes (') and names in backticks (`).",
    ),
    "double_quote": (
        "Double quotes have no meaning in Flink SQL.",
        "Put text in single quotes (') and names in backticks (`).",
    ),
    "wide_punctuation": ("There is a full-width punctuation mark here.", "Type its plain ASCII form."),
    "dash": ("There is a typographic dash here.", "Start a comment with two plain hyphens (--)."),
    "nesting": (f"Brackets nest deeper than the limit of {MAX_NESTING}.", "Simplify the expression."),
    "control": ("There is an invisible control character here.", "Delete it, or type the line again."),
    "hash": (
        "A # does not start a comment in Flink SQL.",
        "Start a comment with --. Put a name that holds a # in backticks.",
    ),
}

_TOKEN = re.compile(
    rf"""
      (?P<blank>[\s\u200b\u2060\ufeff\x1a]+ | (?:--|//)[^\n]*)
    | (?P<word>(?:{VARIABLE.pattern}|[\w$])+)
    | (?P<string>'[^']*(?:''[^']*)*')
    | (?P<name>`[^`\n]*(?:``[^`\n]*)*`)
    | (?P<hint>/\*\+)
    | (?P<spaced_hint>/\*\s+\+\s*(?i:OPTIONS)\b)
    | (?P<comment>/\*.*?\*/)
    | (?P<open_comment>/\*)
    | (?P<open_string>')
    | (?P<open_name>`)
    | (?P<curly_quote>[{CURLY_QUOTES}])
    | (?P<double_quote>")
    | (?P<wide_punctuation>[（），；＝．。])
    | (?P<dash>[–—])
    | (?P<control>[\x00-\x1f\x7f\xad\u200c-\u200f\u202a-\u202e])
    | (?P<hash>\#)
    | (?P<symbol>\*/|.)
    """,
    re.VERBOSE | re.DOTALL,
)
# Flink's SQL client takes a setting without quotes. The // of a URL then starts no comment.
_SETTING = re.compile(
    rf"""\s+(?P<key>[\w.-]+|'[\w.-]+')\s*(?P<equals>=)[ \t]*
    (?P<value>(?:(?![ \t]*(?:--|/\*))[^;\n'"`{CURLY_QUOTES}]){{1,1000}}+(?![{CURLY_QUOTES}'"`]))?""",
    re.VERBOSE,
)


def _setting_tokens(pair: re.Match[str]) -> list[Token]:
    kinds = {"key": TokenKind.STRING, "equals": TokenKind.SYMBOL, "value": TokenKind.STRING}
    return [
        Token(kind, pair[part].strip("' \t"), *pair.span(part)) for part, kind in kinds.items() if pair[part]
    ]


def tokenize(text: str) -> list[Token]:
    """The last token is an end or a fault. A fault is not raised, since the grammar may break earlier."""
    tokens: list[Token] = []
    depth = 0
    position = 0
    while match := _TOKEN.match(text, position):
        found, span, position = match.group(), match.span(), match.end()
        match match.lastgroup:
            case "blank":
                pass
            case "word":
                starts_statement = not tokens or tokens[-1].text == ";"
                tokens.append(Token(TokenKind.WORD, found, *span))
                if starts_statement and found.upper() == "SET" and (pair := _SETTING.match(text, position)):
                    tokens += _setting_tokens(pair)
                    position = pair.end()
            case "symbol" | "hint":
                depth += (found in "([") - (found in ")]")
                if depth > MAX_NESTING:
                    return [*tokens, Token(TokenKind.FAULT, "nesting", *span)]
                tokens.append(Token(TokenKind.SYMBOL, found, *span))
            case "string":
                tokens.append(Token(TokenKind.STRING, found[1:-1].replace("''", "'"), *span))
            case "name":
                tokens.append(Token(TokenKind.QUOTED_NAME, found[1:-1].replace("``", "`"), *span))
            case "comment":
                # An unclosed comment would silently swallow every statement up to the next hint.
                if "/*+" in found:
                    return [*tokens, Token(TokenKind.FAULT, "hint_in_comment", *span)]
            case fault:
                return [*tokens, Token(TokenKind.FAULT, str(fault), *span)]
    end = tokens[-1].end if tokens else 0
    return [*tokens, Token(TokenKind.END, "", end, end)]
