"""Makes a script that starts its own loop into a module with an async function to explore.

From the statement that calls `trio.run` or `asyncio.run` on, the script becomes the body of that
function, in which the call is an `await`. So what it prints and asserts afterwards is part of every
run. Each line keeps its number.
"""

import ast
from types import CodeType

_STARTS = {"trio.run": "trio", "asyncio.run": "asyncio"}
_NAME = "__main__"
_FUNCTION = f"""
async def {_NAME}():
    try:
        pass
    except SystemExit as __exit__:
        if __exit__.code:
            raise
"""


class Script(ast.NodeTransformer):
    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        self._imported = _imported_names(tree)
        self._starters: set[str] = set()  # Plain functions that start the loop, and are now async.
        self._awaits = 0
        self.library: str | None = None

    def make_async(self) -> str | None:
        """Changes the tree. Returns the function's name, or None if no loop is started."""
        body = [inner for node in self._tree.body for inner in _unguarded(node)]
        while self._convert_a_starter(body):
            pass
        starts = [index for index, node in enumerate(body) if self._starts(node)]
        if not starts:
            return None
        self._tree.body, rest = body[: starts[0]], body[starts[0] :]
        match rest:
            case [ast.Expr(ast.Await(ast.Call(ast.Name(name), [], [])))] if (
                name not in self._starters
            ):
                return name  # So that a trace replays beside the file.
        self._tree.body.append(_as_function(rest))
        return _NAME

    def _convert_a_starter(self, body: list[ast.stmt]) -> bool:
        for index, node in enumerate(body):
            if isinstance(node, ast.FunctionDef) and sum(map(self._starts, node.body)):
                body[index] = ast.AsyncFunctionDef(**vars(node))
                self._starters.add(node.name)
                return True
        return False

    def _starts(self, node: ast.stmt) -> bool:
        """Makes each start within it an `await`."""
        before = self._awaits
        self.visit(node)
        return self._awaits > before

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef):
            return node
        node = self.generic_visit(node)
        if isinstance(node, ast.Call) and (awaited := self._awaitable(node)):
            self._awaits += 1
            return ast.copy_location(ast.Await(awaited), node)
        return node

    def _awaitable(self, call: ast.Call) -> ast.expr | None:
        first, dot, rest = ast.unparse(call.func).partition(".")
        if first in self._starters and not dot:
            return call
        library = _STARTS.get(f"{self._imported.get(first)}{dot}{rest}")
        if library is None or not call.args:
            return None
        self.library = library
        if library == "asyncio":
            return call.args[0]
        return ast.copy_location(ast.Call(call.args[0], call.args[1:], []), call)


def _imported_names(tree: ast.Module) -> dict[str, str]:
    names: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            names |= {it.asname or it.name: f"{node.module}.{it.name}" for it in node.names}
        elif isinstance(node, ast.Import):
            for it in node.names:
                package = it.name.partition(".")[0]
                names[it.asname or package] = it.name if it.asname else package
    return names


def _unguarded(node: ast.stmt) -> list[ast.stmt]:
    guards = ("__name__ == '__main__'", "'__main__' == __name__")
    return node.body if isinstance(node, ast.If) and ast.unparse(node.test) in guards else [node]


class _Unannotated(ast.NodeTransformer):
    """A function cannot annotate a global."""

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        plain = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return ast.copy_location(plain, node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.stmt:
        return node


def _as_function(statements: list[ast.stmt]) -> ast.stmt:
    """What they assign stays global."""
    module = ast.parse(_FUNCTION)
    for node in ast.walk(module):
        ast.copy_location(node, statements[0])
    (function,) = module.body
    assert isinstance(function, ast.AsyncFunctionDef) and isinstance(function.body[0], ast.Try)
    function.body[0].body = [_Unannotated().visit(node) for node in statements]
    (code,) = (it for it in compile(module, "", "exec").co_consts if isinstance(it, CodeType))
    assigned = ast.Global(sorted({*code.co_varnames, *code.co_cellvars}))
    function.body.insert(0, ast.copy_location(assigned, function))
    return function
