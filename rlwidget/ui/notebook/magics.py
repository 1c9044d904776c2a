"""The lines of `%rlplan` and `%%rlwatch`, and adding and removing magics."""

import ast
import keyword
import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from IPython.core import magic
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

_PLAN_USAGE = "%rlplan CONFIG [--cluster NODES] [--launch tune|build] [--algorithm NAME]"
_WATCH_USAGE = "%%rlwatch [NAME] [--no-profile] [--save-to PATH] [--tensorboard DIR]"
_OPTIONS = ("cluster", "launch", "algorithm")
_PLAN_SIGNS = re.compile(
    r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|“[^”]*”"""
    r"|(?P<comment>#.*)|(?:^|\s)--(?P<option>[a-zA-Z][\w-]*)=?"
)


def _value(text: str, evaluate: Callable[[str], object]) -> object:
    """An option is a Python expression if it is one, and else plain text such as a preset."""
    if os.path.isfile(text):  # "job.sbatch" could be read as Python
        return text
    try:
        return evaluate(text)
    except (NameError, SyntaxError):
        return " ".join(shlex.split(text))


def _split_options(line: str) -> list[str]:
    """The config's code, then each option's name and text. Signs inside quotes are only text."""
    parts, start = [], 0
    for match in _PLAN_SIGNS.finditer(line):
        if match["comment"]:
            line = line[: match.start()]
        elif match["option"]:
            parts += [line[start : match.start()], match["option"]]
            start = match.end()
    return [*parts, line[start:].rstrip().removesuffix(";")]


def _name_of(expression: str, value: object, evaluate: Callable[[str], object]) -> str:
    """Code that can be assigned to and holds this value, as `mine` does for `mine.training()`."""
    node = ast.parse(expression, mode="eval").body
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        if not any(isinstance(inner, ast.Call) for inner in ast.walk(node)):
            break
        node = node.func if isinstance(node, ast.Call) else node.value
        if isinstance(node, ast.Attribute):  # a method
            node = node.value
    is_place = isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
    return ast.unparse(node) if is_place and evaluate(ast.unparse(node)) is value else "config"


def parse_plan_line(
    line: str, evaluate: Callable[[str], object]
) -> tuple[str, object, dict[str, Any]]:
    """What the user calls the config, the config, and the options."""
    expression, *rest = _split_options(line)
    if not expression.strip():
        raise UsageError(f"Name a config: {_PLAN_USAGE}")
    options = {}
    for name, text in zip(rest[::2], map(str.strip, rest[1::2]), strict=True):
        if name not in _OPTIONS or not text:
            problem = "needs a value" if name in _OPTIONS else "is not an option"
            hint = " (put one that has flags in quotes)" if name == "cluster" else ""
            raise UsageError(f"--{name} {problem}{hint}: {_PLAN_USAGE}")
        # A variable may well be called `tune` or `build`.
        is_word = name == "launch" and text in ("tune", "build")
        options[name] = text if is_word else _value(text, evaluate)
    if not (path := expression.strip()).isidentifier() and os.path.exists(path):
        return "config", path, options
    try:
        config = evaluate(expression.strip())
    except (NameError, SyntaxError) as error:
        raise UsageError(f"Cannot read the config {expression.strip()!r}: {error}") from None
    return _name_of(expression.strip(), config, evaluate), config, options


@dataclass
class WatchLine:
    name: str | None = None
    profile: bool = True
    save_to: str | None = None
    tensorboard: str | None = None


def parse_watch_line(line: str) -> WatchLine:
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.escape = True, ""  # a backslash is part of a Windows path
    try:
        words = list(lexer)
    except ValueError:
        raise UsageError(f"A quote is not closed: {_WATCH_USAGE}") from None
    parsed, names = WatchLine(), []
    while words:
        option, _, value = (word := words.pop(0)).partition("=")
        if word == "--no-profile":
            parsed.profile = False
        elif option in ("--save-to", "--tensorboard"):
            path = value or (words.pop(0) if words else "")
            if not path or path.startswith("--"):
                raise UsageError(f"{option} needs a path: {_WATCH_USAGE}")
            setattr(parsed, option[2:].replace("-", "_"), path)
        elif word.startswith("-"):
            raise UsageError(f"{word} is not an option: {_WATCH_USAGE}")
        else:
            names.append(word)
    name = " ".join(names)
    if name and (not name.isidentifier() or keyword.iskeyword(name)):
        raise UsageError(f"%%rlwatch takes a name for the run, or nothing; {name!r} is not a name.")
    parsed.name = name or None
    return parsed


def run_body(shell: InteractiveShell, cell: str) -> object:
    """Run a cell's code as the cell itself would. Returns its last expression's value."""
    # The magic's own line, and blank ones after it, count as they do on screen.
    skipped = 1 + cell[: len(cell) - len(cell.lstrip())].count("\n")
    source = "\n" * skipped + shell.transform_cell(cell)
    count = getattr(shell.displayhook.exec_result, "execution_count", shell.execution_count)
    filename = shell.compile.cache(source, count, raw_code=f"\n{cell}")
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
