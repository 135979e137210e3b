"""Parsing formulas. Python's parser sees only operators and placeholders, and nothing is run."""

import ast
import logging
import re
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple, TypeGuard

from mdpsolve.spec import exact
from mdpsolve.support.errors import InputError, suggest

MAX_CHARACTERS = 100_000
MAX_DEPTH = 150
RESERVED = frozenset(["and", "or", "not", "if", "else", "in"])

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.In: "in",
    ast.NotIn: "not in",
    ast.USub: "negative",
    ast.UAdd: "number",
    ast.Not: "not",
    ast.And: "and",
    ast.Or: "or",
}
_ALLOWED = {
    *OPERATORS,
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Call, ast.keyword),
    *(ast.Subscript, ast.List, ast.Tuple, ast.Name, ast.Load),
    *(ast.GeneratorExp, ast.ListComp),
}

# The least and most arguments of each function, and the keywords that it takes.
FUNCTIONS = {
    **dict.fromkeys(
        ["abs", "floor", "ceil", "sqrt", "exp", "log", "sin", "cos", "len"], (1, 1, "")
    ),
    **dict.fromkeys(["sum", "prod", "any", "all"], (1, 1, "")),
    **dict.fromkeys(["min", "max"], (1, MAX_CHARACTERS, "")),
    "round": (1, 2, ""),
    "clip": (3, 3, ""),
}
PROCESSES = {"tauchen": (3, 3, "mu n_std"), "rouwenhorst": (3, 3, "mu")}
GRIDS = {"linspace": (3, 3, "power"), "geomspace": (3, 3, ""), "points": (1, 1, ""), **PROCESSES}
DRAWS = {
    **dict.fromkeys(["poisson", "bernoulli", "geometric"], (1, 1, "")),
    **dict.fromkeys(["binomial", "negative_binomial", "multinomial", "uniform"], (2, 2, "")),
    **dict.fromkeys(["normal", "gamma", "lognormal", "weibull", "beta"], (2, 2, "n")),
    "hypergeometric": (3, 3, ""),
    "exponential": (1, 1, "n"),
    "triangular": (3, 3, "n"),
    "choice": (1, 2, "rest"),
}
_SIGNATURES = FUNCTIONS | GRIDS | DRAWS

_NUMBER = r"(?:[0-9]+(?:_[0-9]+)*(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_PERCENT = re.compile(rf"\s*([+-]?{_NUMBER}) ?%\s*")
_YAML_INFINITY = re.compile(r"(?:^|(?<=^[+-]))\.(inf|Inf|INF)$")
_TOKEN = re.compile(
    rf"""\s*(?:(?P<number>{_NUMBER})|(?P<quoted>'[^']*'|"[^"]*")"""
    r"""|(?P<sign>\*\*|//|\.\.|[<>=!]=|[-+*/%<>=()\[\],])"""
    r"""|(?P<name>[^\W\d][\w\u0300-\u036f]*)|(?P<other>\S))"""
)
# `for` is not reserved: it is known by the value before it, and by this after it.
_AFTER_FOR = re.compile(r"\s+[^\W\d][\w\u0300-\u036f]*\s+in\b")
# Working out a `for` takes as much of the stack as this many levels do.
_FOR_DEPTH = 5
_TOO_DEEP = (
    f"the formula is nested over {MAX_DEPTH} levels deep",
    "name its parts under params or let",
)
_INSTEAD = {
    "^": "write a power as a ** b",
    ".": "attributes are not allowed; read a param's entry as p[key]",
    "&": "write 'and'",
    "|": "write 'or'",
    "!": "write 'not'",
    **dict.fromkeys("\u2018\u2019\u201c\u201d", "use straight quotes"),
    **dict.fromkeys("\u2013\u2014", "use a plain - for minus"),
    "?": "write x if condition else y",
    "{": "write a mapping under params, or as a whole draw: {value: probability, ...}",
}
# Functions that people know from elsewhere.
_OTHERWISE = {
    "int": "floor(x)",
    "ln": "log(x)",
    "pow": "a ** b",
    "range": "lo..hi",
    "randint": "uniform(lo, hi)",
    "logspace": "geomspace(lo, hi, n)",
    "tan": "sin(x) / cos(x)",
}


class Origin(NamedTuple):
    """A formula's text, where it was typed, and the member of a family that it is read for."""

    text: str
    file: str | None = None
    line: int | None = None
    member: str = ""

    def error(self, cause: str, fix: str = "") -> InputError:
        text = " ".join(self.text[:400].split())
        shown = text if len(text) <= 100 else f"{text[:97]}..."
        member = f", for {self.member}" * bool(self.member)
        return InputError(f"in '{shown}'{member}: {cause}", fix, self.file, self.line)


@dataclass(eq=False)
class Formula:
    """A checked tree, whose every leaf is a placeholder for one of `words` or `literals`."""

    origin: Origin
    words: dict[str, str] = field(default_factory=dict)
    literals: dict[str, exact.Constant] = field(default_factory=dict)
    tree: ast.expr = field(init=False)
    # The names that it reads, in order.
    names: list[str] = field(default_factory=list)

    def function(self, tree: ast.expr) -> str | None:
        """The function that this part calls, if it is a call."""
        return self.word(tree.func) if isinstance(tree, ast.Call) else None

    def word(self, tree: ast.expr) -> str | None:
        """The name that this part is, if it is one."""
        return self.words.get(tree.id) if isinstance(tree, ast.Name) else None

    def options(self, call: ast.Call) -> dict[str, ast.expr]:
        """A call's named arguments."""
        return {self.words.get(each.arg or "", ""): each.value for each in call.keywords}

    def part(self, tree: ast.expr) -> "Formula":
        """A part as a formula of its own."""
        part = copy(self)
        part.tree, part.names = tree, []
        _read_names(part)
        return part

    @property
    def quoted(self) -> list[str]:
        return [value for value in self.literals.values() if isinstance(value, str)]


def is_name(text: str) -> bool:
    """Whether a formula could use this text as a name."""
    token = _TOKEN.fullmatch(text)
    return token is not None and token["name"] == text and text not in RESERVED


def is_range(tree: ast.AST) -> TypeGuard[ast.BinOp]:
    """Python's parser sees lo..hi as lo | hi, which binds as loosely as a range should."""
    return isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.BitOr)


def words_in(text: str) -> set[str]:
    return {token["name"] for token in _TOKEN.finditer(text) if token["name"]}


def parse(origin: Origin) -> Formula:
    """The formula in a text, if it keeps to the allowed operations."""
    text = origin.text.replace("\N{MINUS SIGN}", "-")
    if len(text) > MAX_CHARACTERS:
        cause = f"the formula is over {MAX_CHARACTERS:,} characters long"
        raise origin.error(cause, "move its data to params")
    if percent := _PERCENT.fullmatch(text):
        text = f"{percent[1]} / 100"
    text = _YAML_INFINITY.sub("inf", text)
    formula = Formula(origin)
    source = " ".join(_placeholders(text.rstrip(), formula))
    try:
        formula.tree = ast.parse(source, mode="eval").body
    except (RecursionError, MemoryError):
        raise origin.error(*_TOO_DEEP) from None
    except SyntaxError as error:
        if "too many nested" in error.msg:
            raise origin.error(*_TOO_DEEP) from None
        raise origin.error("this is not a number or formula", _syntax_fix(source)) from None
    if isinstance(formula.tree, ast.Tuple):
        fix = "write decimals with a point, and no thousands separators"
        raise origin.error("a comma stands outside any brackets", fix)
    _check(formula)
    _read_names(formula)
    return formula


def _placeholders(text: str, formula: Formula) -> Iterator[str]:
    error, after_value = formula.origin.error, False
    for position, token in enumerate(_TOKEN.finditer(text)):
        kind = str(token.lastgroup)
        word, placeholder = token[kind], f"_{position}"
        if kind == "other":
            fix = _INSTEAD.get(word, "use + - * / // % **, comparisons, and, or, not, if and else")
            raise error(f"a formula cannot hold {word!r}", fix)
        if word == "%" and text[: token.start(kind)][-1:].isdigit():
            fix = "write a share as 0.8, and a remainder with spaces: a % b"
            raise error("% straight after a digit is a percentage only where it stands alone", fix)
        if re.fullmatch(r"\d,0\d\d", text[max(token.start(kind) - 2, 0) : token.start(kind) + 3]):
            raise error("a comma splits a number", "write it without thousands separators")
        loops = word == "for" and after_value and _AFTER_FOR.match(text, token.end())
        if kind == "sign" or word in RESERVED or loops:
            placeholder = "|" if word == ".." else word
        elif kind == "name":
            formula.words[placeholder] = word
        elif kind == "quoted":
            formula.literals[placeholder] = exact.atom(word[1:-1])
        else:
            try:
                formula.literals[placeholder] = exact.literal(word)
            except exact.Undefined as undefined:
                raise error(*undefined.args) from None
        after_value = placeholder[0] in "_)]"
        yield placeholder


def _syntax_fix(source: str) -> str:
    if source.count("(") != source.count(")") or source.count("[") != source.count("]"):
        return "balance its brackets"
    if " for " in source:
        return "write sum(formula for j in lo..hi if condition)"
    if " = " in source:
        return "compare with =="
    if source.count(" if ") > source.count(" else ") or source.startswith("if "):
        return "write x if condition else y"
    if re.search(r"\d _", source):
        return "put an operator between values, as in 2 * x, and quote a name with spaces"
    return "write a number such as 0.25, or a formula such as 1 - p"


def _check(formula: Formula) -> None:
    error = formula.origin.error
    pending: list[tuple[ast.AST, int]] = [(formula.tree, 0)]
    while pending:
        tree, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise error(*_TOO_DEEP)
        if type(tree) not in _ALLOWED:
            raise error("this is not a number or formula", "check its operators")
        if is_range(tree):
            fix = "give one number; in a formula, a range stands only after 'in'"
            raise error("a range cannot be used here", fix)
        parts = list(ast.iter_child_nodes(tree))
        if isinstance(tree, ast.Call):
            _check_call(formula, tree)
            parts.remove(tree.func)
        elif isinstance(tree, ast.GeneratorExp | ast.ListComp):
            depth += _FOR_DEPTH * len(tree.generators)
            parts = [tree.elt]
            for clause in tree.generators:
                parts += [*_ends(formula, clause.iter), *clause.ifs]
        elif isinstance(tree, ast.Compare) and isinstance(tree.ops[-1], ast.In | ast.NotIn):
            parts[-1:] = _ends(formula, tree.comparators[-1])
        elif isinstance(tree, ast.BoolOp) and _is_elliptical(formula, tree):
            cause = "a bare value after 'or' is not compared with anything"
            fix = "write x == a or x == b, or x in [a, b]"
            logging.getLogger("mdpsolve").info("%s", error(cause, fix))
        pending.extend((part, depth + 1) for part in reversed(parts))


def _ends(formula: Formula, domain: ast.expr) -> list[ast.expr]:
    if not is_range(domain):
        return [domain]
    typed = [formula.literals.get(getattr(end, "id", "")) for end in (domain.left, domain.right)]
    if any(isinstance(end, Fraction) and end % 1 for end in typed):
        raise formula.origin.error("a range holds whole numbers", "write lo..hi, with two dots")
    return [domain.left, domain.right]


def _read_names(formula: Formula) -> None:
    """The index of a `for` is no name that the formula reads."""
    pending: list[tuple[ast.AST, tuple[str | None, ...]]] = [(formula.tree, ())]
    while pending:
        tree, bound = pending.pop()
        parts: list[ast.AST] = []
        if isinstance(tree, ast.Name):
            formula.names += [word] if (word := formula.word(tree)) and word not in bound else []
        elif isinstance(tree, ast.GeneratorExp | ast.ListComp):
            for clause in tree.generators:
                pending.append((clause.iter, bound))
                bound = (*bound, formula.word(clause.target))
                pending.extend((test, bound) for test in clause.ifs)
            parts = [tree.elt]
        else:
            parts = [*ast.iter_child_nodes(tree)][isinstance(tree, ast.Call) :]
        pending.extend((part, bound) for part in reversed(parts))


def _is_elliptical(formula: Formula, tree: ast.BoolOp) -> bool:
    """As in `x == 1 or 2`, which is allowed, but always true."""
    return isinstance(tree.op, ast.Or) and any(
        isinstance(before, ast.Compare)
        and isinstance(before.ops[-1], ast.Eq)
        and isinstance(after, ast.Name)
        and formula.literals.get(after.id, 0) != 0
        for before, after in pairwise(tree.values)
    )


def _check_call(formula: Formula, call: ast.Call) -> None:
    name, error = formula.function(call), formula.origin.error
    if name is None:
        raise error("only a function's name can stand before (", "write a product as 2 * (x + 1)")
    if name not in _SIGNATURES:
        known = suggest(name, _SIGNATURES, len(_SIGNATURES))
        fix = f"write {_OTHERWISE[name]}" if name in _OTHERWISE else known
        raise error(f"there is no function '{name}'", fix)
    least, most, keywords = _SIGNATURES[name]
    by_name = " and ".join(f"{each}=" for each in keywords.split())
    if len(formula.options(call).keys() & keywords.split()) < len(call.keywords):
        named = f"no named argument but {by_name}" if keywords else "no named arguments"
        raise error(f"{name} takes {named}", "give the values in order")
    if not least <= len(call.args) <= most:
        wanted = least if least == most else f"{least} or {most if most < 9 else 'more'}"
        cause = f"{name} takes {wanted} argument{'s' * (most > 1)}, not {len(call.args)}"
        raise error(cause, f"give {by_name} by name" if keywords and len(call.args) > most else "")


def split_outside_brackets(text: str, sign: str) -> list[str]:
    """The parts between a sign, which brackets and quotes hold in."""
    items, depth = [""], 0
    for piece in re.findall(rf"""'[^']*'|"[^"]*"|{re.escape(sign)}|.""", text, re.DOTALL):
        depth += (piece in ("(", "[", "{")) - (piece in (")", "]", "}"))
        if piece == sign and not depth:
            items.append("")
        else:
            items[-1] += piece
    return [item.strip() for item in items]


def split_at_commas(text: str) -> list[str]:
    """The items of a list that was typed as one option."""
    return split_outside_brackets(text, ",")
