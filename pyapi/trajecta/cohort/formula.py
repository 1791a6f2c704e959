"""lme4-style formulas, as data. A formula names columns and known functions; it runs no code.

formulae supplies the grammar. The terms are expanded here, because its own expansion refuses
interactions with splines and merges random terms that lme4 keeps independent.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from formulae import expr
from formulae.parser import ParseError, Parser
from formulae.scanner import ScanError, Scanner

from trajecta.errors import DataError

_R_CONSTANTS = {"TRUE": True, "FALSE": False}
_QUOTED = r"(`[^`]*`|\"[^\"]*\"|'[^']*')"


@dataclass(frozen=True)
class Column:
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Constant:
    value: Any

    def __str__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True)
class Call:
    """A function or an operator. Brackets are the function ``""``."""

    function: str
    arguments: tuple["Expression", ...]
    options: tuple[tuple[str, "Expression"], ...] = ()

    def __str__(self) -> str:
        parts = [*map(str, self.arguments), *(f"{name}={value}" for name, value in self.options)]
        if not self.function or self.function[0].isalpha():
            return f"{self.function}({', '.join(parts)})"
        if len(parts) == 1:
            return self.function + parts[0]
        return ("^" if self.function == "^" else f" {self.function} ").join(parts)


Expression = Column | Constant | Call
Term = tuple[Expression, ...]  # factors multiplied together; the intercept has none


@dataclass(frozen=True)
class Formula:
    text: str
    response: Expression
    event: str | None  # the level in ``outcome[level] ~ ...``
    fixed: tuple[Term, ...]
    random: tuple[Term, ...]
    offsets: tuple[Expression, ...]
    subject: str | None

    @property
    def factors(self) -> list[Expression]:
        return list(dict.fromkeys(f for term in self.fixed + self.random for f in term))

    @property
    def covariates(self) -> list[str]:
        return columns_in(*self.factors, *self.offsets)


def parts_of(*expressions: Expression) -> list[Expression]:
    """The expressions, and all that they contain."""
    found: list[Expression] = []
    for expression in expressions:
        found.append(expression)
        if isinstance(expression, Call):
            found += parts_of(*expression.arguments, *(value for _, value in expression.options))
    return found


def columns_in(*expressions: Expression) -> list[str]:
    return list(dict.fromkeys(p.name for p in parts_of(*expressions) if isinstance(p, Column)))


def parse_formulas(texts: str | Sequence[str]) -> list[Formula]:
    return [parse_formula(text) for text in ([texts] if isinstance(texts, str) else texts)]


def parse_formula(text: str) -> Formula:
    try:
        return _parse(text)
    except (ParseError, ScanError, RecursionError) as error:
        raise DataError(
            f"Cannot read the formula {text!r}: {str(error).rstrip('.')}. A formula looks like "
            "'score ~ month + `age at entry` + (1 + month | id)', with backticks around "
            "unusual names."
        ) from None


def _from_r(code: str) -> str:
    """R's spellings that the parser lacks."""
    code = re.sub(r"=\s*T\s*(?=[,)])", "=TRUE", re.sub(r"=\s*F\s*(?=[,)])", "=FALSE", code))
    code = re.sub(
        r"(?<![\w.])\d+(\.\d+)?[eE][-+]?\d{1,2}\b",
        lambda number: format(Decimal(number[0]), "f"),
        code,
    )
    return code.replace("^", "**").replace("splines::", "")


def _parse(text: str) -> Formula:
    if not isinstance(text, str):
        raise ParseError("it is not text")
    pieces = re.split(_QUOTED, text)
    if any("`" in piece for piece in pieces[::2]):
        raise ParseError("a backtick is not closed")
    if any("||" in piece for piece in pieces[::2]):
        raise ParseError("an outcome's random effects are always correlated, so write | for ||")
    pieces[::2] = map(_from_r, pieces[::2])
    parser = Parser(Scanner("".join(pieces)).scan(add_intercept=False))
    tree = parser.parse()
    if not parser.at_end():
        raise ParseError(f"{parser.peek().lexeme!r} is out of place")
    if _operator(tree) != "~":
        raise ParseError("it has no ~")

    event = None
    if isinstance(tree.left, expr.Variable) and tree.left.level is not None:
        level = _expression(tree.left.level)
        event = str(level.value if isinstance(level, Constant) else level)
        tree.left.level = None
    if isinstance(tree.left, expr.Binary) or not columns_in(_expression(tree.left)):
        raise ParseError("it needs one outcome on the left of ~")

    plain, groups = [], []
    for added, part in _summands(tree.right):
        if added and isinstance(part, expr.Grouping) and _operator(part.expression) == "|":
            groups.append(part.expression)
        else:
            plain.append((added, part))
    if len(groups) > 1:
        raise ParseError("it may have one random part, so join them as in (1 + month | id)")
    random: tuple[Term, ...] = ()
    subject = None
    if groups:
        factor = _expression(groups[0].right)
        if not isinstance(factor, Column):
            raise ParseError("one column, the subject's ID, must follow |")
        random, subject = _terms(_summands(groups[0].left), intercept=True), factor.name

    fixed, offsets = [], []
    for term in _terms(plain, intercept=True):
        match term:
            case (Call("offset", (offset,), ()),):
                offsets.append(offset)
            case _:
                fixed.append(term)
    if not fixed:
        raise ParseError("it needs an intercept or another fixed term")
    response = _expression(tree.left)
    return Formula(text, response, event, tuple(fixed), random, tuple(offsets), subject)


def _operator(tree: Any) -> str | None:
    return tree.operator.lexeme if isinstance(tree, expr.Binary) else None


def _summands(tree: Any, added: bool = True) -> list[tuple[bool, Any]]:
    if _operator(tree) in ("+", "-"):
        right_added = added == (_operator(tree) == "+")
        return _summands(tree.left, added) + _summands(tree.right, right_added)
    if isinstance(tree, expr.Unary):
        return _summands(tree.right, added == (tree.operator.lexeme == "+"))
    return [(added, tree)]


def _terms(summands: list[tuple[bool, Any]], intercept: bool = False) -> tuple[Term, ...]:
    """Distinct terms, ordered as in R: main effects first, and factors by first mention."""
    terms: dict[frozenset[Expression], Term] = {frozenset(): ()} if intercept else {}
    for added, part in summands:
        if isinstance(part, expr.Literal) and part.value in (0, 1):
            added, expanded = added == (part.value == 1), [()]
        else:
            expanded = _expand(part)
        for term in expanded:
            if added:
                terms.setdefault(frozenset(term), term)
            else:
                terms.pop(frozenset(term), None)
    mentioned = list(dict.fromkeys(factor for term in terms.values() for factor in term))
    return tuple(sorted((tuple(sorted(t, key=mentioned.index)) for t in terms.values()), key=len))


def _crossed(left: list[Term], right: list[Term]) -> list[Term]:
    return [tuple(dict.fromkeys(a + b)) for a in left for b in right]


def _expand(tree: Any) -> list[Any]:
    if isinstance(tree, expr.Grouping):
        return list(_terms(_summands(tree.expression)))
    operator = _operator(tree)
    if operator is None:
        factor = _expression(tree)
        if not columns_in(factor):
            raise ParseError(f"{factor} names no column")
        return [(factor,)]
    left = _expand(tree.left)
    if operator == "**" and isinstance(tree.right, expr.Literal) and len(left) > 1:
        if tree.right.value not in (1, 2, 3, 4):
            raise ParseError("the order of interactions after ^ must be 1, 2, 3 or 4")
        terms = left
        for _ in range(int(tree.right.value) - 1):
            terms = terms + _crossed(terms, left)
        return terms
    if operator == ":":
        return _crossed(left, _expand(tree.right))
    if operator == "*":
        return left + _expand(tree.right) + _crossed(left, _expand(tree.right))
    if operator == "/":
        return left + _crossed([sum(left, ())], _expand(tree.right))
    if operator == "|":
        raise ParseError("the random part must stand alone, as in + (1 | id)")
    raise ParseError("arithmetic and comparisons go inside I(), as in I(month^2)")


def _expression(tree: Any) -> Expression:
    if isinstance(tree, expr.Variable) and tree.level is None:
        name = tree.name.lexeme
        return Constant(_R_CONSTANTS[name]) if name in _R_CONSTANTS else Column(name)
    if isinstance(tree, expr.QuotedName):
        return Column(tree.expression.lexeme[1:-1])
    if isinstance(tree, expr.Literal):
        return Constant(tree.value)
    if isinstance(tree, expr.Grouping):
        return Call("", (_expression(tree.expression),))
    if isinstance(tree, expr.Unary):
        return Call(tree.operator.lexeme, (_expression(tree.right),))
    if _operator(tree) == "**":
        # The parser reads -x^2 as (-x)^2 and a^b^c from the left, unlike R and Python.
        if isinstance(tree.left, expr.Unary):
            power = expr.Binary(tree.left.right, tree.operator, tree.right)
            return Call(tree.left.operator.lexeme, (_expression(power),))
        if _operator(tree.left) == "**":
            raise ParseError("repeated powers need brackets")
        return Call("^", (_expression(tree.left), _expression(tree.right)))
    if isinstance(tree, expr.Binary):
        return Call(tree.operator.lexeme, (_expression(tree.left), _expression(tree.right)))
    if isinstance(tree, expr.Call) and isinstance(tree.callee, expr.Variable):
        named = [argument for argument in tree.args if isinstance(argument, expr.Assign)]
        return Call(
            tree.callee.name.lexeme,
            tuple(_expression(argument) for argument in tree.args if argument not in named),
            tuple((option.name.name.lexeme, _expression(option.value)) for option in named),
        )
    raise ParseError("it has a part that is neither a column, a number nor a function")
