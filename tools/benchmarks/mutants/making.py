"""Makes mutants of the runtime with mutmut's operators, and with two more that it lacks.

A step left out and two steps swapped are the commonest mistakes in a protocol.
"""

import ast
import difflib
import hashlib
import itertools
from collections.abc import Iterator
from pathlib import Path

import attrs
import libcst as cst
import libcst.matchers as m
from mutmut.mutation.mutators import mutation_operators

PACKAGE = Path(__file__).parents[3] / "actors" / "hocket_actors"

# A scenario runs on the disk in memory, which is its harness, and never runs `hocket store`.
OUT_OF_REACH = (
    "__init__.py",
    "codex/",  # These designs are held to Codex, and not to the invariants.
    "inspection/",
    "store_command.py",
    "stores/blocking.py",
    "stores/disk.py",
    "stores/memory.py",
    "stores/sqlite.py",
    "stores/wal.py",
)

# The first three reword messages. A missing argument is mypy's to catch: nearly all such mutants
# crash at once, and as they outnumber the rest they would flatter the scenarios.
_LEFT_OUT = ("string.wrap", "string.lower", "string.upper", "argument.removal")

# Mutants of these would change only wording, a task's name, a type or an internal assertion.
_WORDING = (
    m.Annotation()
    | m.Decorator()
    | m.Assert()
    | m.Raise()
    | m.Arg(keyword=m.Name("name"))
    | m.FunctionDef(name=m.Name("__repr__") | m.Name("__str__"))
    | m.SimpleStatementLine(body=[m.Expr(m.Call(func=m.Attribute(value=m.Name("logger"))))])
    | m.SimpleStatementLine(body=[m.Assign([m.AssignTarget(m.Name("__tracebackhide__"))])])
)
_STORED_IN = m.AssignTarget(m.Attribute() | m.Subscript())
_STEP = m.SimpleStatementLine(
    body=[m.Expr(m.Call() | m.Await()) | m.AugAssign() | m.Del() | m.Assign([_STORED_IN])]
)
_CHECK = m.If(orelse=None)


@attrs.frozen
class Mutant:
    file: str
    function: str
    operator: str
    _module: cst.Module
    _old: cst.CSTNode
    _new: cst.CSTNode

    @property
    def source(self) -> str:
        return cst.ensure_type(self._module.deep_replace(self._old, self._new), cst.Module).code

    def lot(self, seed: int) -> bytes:
        """Its place in a random order, which edits elsewhere in the runtime leave alone."""
        code = map(self._module.code_for_node, (self._old, self._new))
        return hashlib.sha256(repr((seed, self.file, self.function, *code)).encode()).digest()

    @property
    def lines(self) -> range:
        """Those of the smallest statement around the change."""
        old = self._module.code
        matcher = difflib.SequenceMatcher(None, old.splitlines(), self.source.splitlines(), False)
        edits = [edit for edit in matcher.get_opcodes() if edit[0] != "equal"]
        first, last = edits[0][1] + 1, edits[-1][2]
        statements = (node for node in ast.walk(ast.parse(old)) if isinstance(node, ast.stmt))
        spans = (range(node.lineno, (node.end_lineno or 0) + 1) for node in statements)
        whole = range(old.count("\n") + 1)
        return min(
            (span for span in spans if first in span and last in span), key=len, default=whole
        )

    @property
    def change(self) -> list[str]:
        """The lines of a diff."""
        lines = difflib.unified_diff(self._module.code.splitlines(), self.source.splitlines(), n=0)
        return [f"{line[0]} {line[1:].strip()}" for line in list(lines)[2:] if line[0] in "+-"]


def files() -> list[str]:
    names = (path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py"))
    return sorted(name for name in names if not name.startswith(OUT_OF_REACH))


def mutants_of(file: str) -> list[Mutant]:
    module = cst.parse_module((PACKAGE / file).read_text())
    return [
        Mutant(file, function, operator, module, node, new)
        for function, node in _nodes_in_functions(module, "")
        for operator, new in _mutations(node, function)
    ]


def _nodes_in_functions(node: cst.CSTNode, function: str) -> Iterator[tuple[str, cst.CSTNode]]:
    if m.matches(node, _WORDING):
        return
    if isinstance(node, cst.FunctionDef):
        function = function or node.name.value
    if function:
        yield function, node
    for child in node.children:
        yield from _nodes_in_functions(child, function)


def _mutations(node: cst.CSTNode, function: str) -> Iterator[tuple[str, cst.CSTNode]]:
    for kind, name, operator in mutation_operators:
        if isinstance(node, kind) and name not in _LEFT_OUT:
            yield from ((name, new) for new in operator(node))
    # Without one of its fields an object only crashes, too.
    if function != "__init__" and m.matches(node, _STEP | _CHECK):
        yield "step.removal", cst.parse_statement("pass")
    if isinstance(node, cst.IndentedBlock):
        body = node.body
        for at, (first, second) in enumerate(itertools.pairwise(body)):
            if _can_swap(first, second):
                swapped = [*body[:at], second, first, *body[at + 2 :]]
                yield "step.swap", node.with_changes(body=swapped)


def _can_swap(first: cst.CSTNode, second: cst.CSTNode) -> bool:
    """Other tasks can run between them, and the second needs no name that the first binds."""
    pair = first, second
    exits = m.SimpleStatementLine(body=[m.Return() | m.Raise() | m.Expr(m.SimpleString())])
    if any(m.matches(one, exits | _WORDING) for one in pair):
        return False
    binders = m.findall(first, m.AssignTarget() | m.NamedExpr() | m.AnnAssign() | m.AsName())
    targets = (getattr(one, "target", one) for one in binders)
    bound = {name for one in targets if not m.matches(one, m.Attribute()) for name in _names(one)}
    return any(m.findall(one, m.Await()) for one in pair) and bound.isdisjoint(_names(second))


def _names(node: cst.CSTNode) -> set[str]:
    return {cst.ensure_type(name, cst.Name).value for name in m.findall(node, m.Name())}
