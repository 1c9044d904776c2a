"""The lines of `%rlplan` and `%%rlwatch`, and adding and removing magics."""

import ast
import keyword
import re
import shlex
from collections.abc import Callable
from typing import Any

from IPython.core import magic
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

_PLAN_USAGE = "%rlplan CONFIG [--cluster NODES] [--launch tune|build] [--algorithm NAME]"
_OPTIONS = ("cluster", "launch", "algorithm")


def _value(text: str, evaluate: Callable[[str], object]) -> object:
    """An option is a Python expression if it is one, and else plain text such as a preset."""
    try:
        return evaluate(text)
    except (NameError, SyntaxError):
        return " ".join(shlex.split(text))


def parse_plan_line(line: str, evaluate: Callable[[str], object]) -> tuple[object, dict[str, Any]]:
    expression, *rest = re.split(r"(?:^|\s)--([a-zA-Z][\w-]*)[=\s]?", line)
    if not expression.strip():
        raise UsageError(f"Name a config: {_PLAN_USAGE}")
    options = {}
    for name, text in zip(rest[::2], map(str.strip, rest[1::2]), strict=True):
        if name not in _OPTIONS or not text:
            problem = "needs a value" if name in _OPTIONS else "is no option"
            raise UsageError(f"--{name} {problem}: {_PLAN_USAGE}")
        # A variable may well be called `tune` or `build`.
        is_word = name == "launch" and text in ("tune", "build")
        options[name] = text if is_word else _value(text, evaluate)
    try:
        return evaluate(expression.strip()), options
    except (NameError, SyntaxError) as error:
        raise UsageError(f"Cannot read the config {expression.strip()!r}: {error}") from None


def parse_watch_line(line: str) -> str | None:
    name = line.partition("#")[0].strip()
    if name and (not name.isidentifier() or keyword.iskeyword(name)):
        raise UsageError(f"%%rlwatch takes a name for the run, or nothing; {name!r} is no name.")
    return name or None


def run_body(shell: InteractiveShell, cell: str) -> object:
    """Run a cell's code as the cell itself would. Returns its last expression's value."""
    source = shell.transform_cell(cell)
    filename = shell.compile.cache(source, shell.execution_count, raw_code=cell)
    tree = shell.transform_ast(shell.compile.ast_parse(source, filename=filename))
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(shell.compile(tree, filename, "exec"), shell.user_global_ns, shell.user_ns)
    if last is None:
        return None
    code = shell.compile(ast.Expression(last.value), filename, "eval")
    return eval(code, shell.user_global_ns, shell.user_ns)


def add_magic(shell: InteractiveShell, kind: str, function: Callable[..., object]) -> None:
    # Braces are Python's here, and a closing ";" hides the value, as in any cell.
    for mark in ("no_var_expand", "output_can_be_silenced"):
        function = getattr(magic, mark, lambda unchanged: unchanged)(function)
    shell.register_magic_function(function, kind, function.__name__)


def remove_magic(shell: InteractiveShell, kind: str, name: str) -> None:
    shell.magics_manager.magics[kind].pop(name, None)
    vars(shell.magics_manager.user_magics).pop(name, None)
