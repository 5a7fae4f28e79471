"""Prints docs/facts.md from the source of `accel_doctor.facts`."""

import ast
import inspect
import pkgutil
from importlib import import_module
from pathlib import Path

from accel_doctor import facts
from tests.machines import registry

PATH = Path(__file__).parents[1] / "docs/facts.md"
INTRODUCTION = """\
A [check](plugins.md) asks for a fact by naming its class in an annotation. Each entry says whether
a parser can provide the fact from a machine (for `run`, `ps` and the other live commands, and for
their saved reports) and from the text of a ticket (for `triage`). Classes with neither note are
not provided on their own, and are mostly parts of other facts.
`make docs` writes this page from the source."""


def facts_from(captures):
    """The facts that can be reached from these captures, directly or through other facts."""
    reached = set()

    def can_run(parser):
        has_capture = parser.capture in (None, "request", *captures)
        return has_capture and all(need.optional or need.kind in reached for need in parser.needs)

    while new := {
        fact
        for fact, parsers in registry().parsers.items()
        if fact not in reached and any(map(can_run, parsers))
    }:
        reached |= new
    return reached


def comment_on(node, lines):
    """The comment at the end of a field's line, after any that stand directly above it."""
    above = []
    while (line := lines[node.lineno - 2 - len(above)].strip()).startswith("#"):
        above.insert(0, line[1:].strip())
    beside = lines[node.end_lineno - 1].encode()[node.end_col_offset :].decode()
    return " ".join([*above, beside.partition("#")[2].strip()]).strip()


def cell(text):
    if "`" not in text:
        text = text.replace("<", "&lt;")
    return text.replace("|", "\\|")


def field_table(definition, lines):
    rows = []
    for node in definition.body:
        if isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
            default = f"`{ast.unparse(node.value)}`" if node.value else ""
            cells = [f"`{node.target.id}`", f"`{ast.unparse(node.annotation)}`", default]
            rows.append("| " + " | ".join(map(cell, [*cells, comment_on(node, lines)])) + " |")
    return "\n".join(
        ["| Field | Type | Default | Note |", "|---|---|---|---|", *rows] if rows else []
    )


def function_item(node):
    returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    if any("property" in ast.unparse(decorator) for decorator in node.decorator_list):
        title = f"{node.name}: {ast.unparse(node.returns)}"
    else:
        parameters = ast.unparse(node.args).removeprefix("self").removeprefix(", ")
        title = f"{node.name}({parameters}){returns}"
    text = " ".join((ast.get_docstring(node) or "").split())
    return f"- `{title}`" + (f": {text}" if text else "")


def function_list(parent):
    functions = [node for node in parent.body if isinstance(node, ast.FunctionDef)]
    return "\n".join(function_item(node) for node in functions if not node.name.startswith("_"))


def class_blocks(module, definition, lines, sources):
    fact = getattr(module, definition.name)
    origins = [origin for origin, provided in sources.items() if fact in provided]
    aliases = [
        f"`{n}`" for n, value in vars(module).items() if value is fact and n != fact.__name__
    ]
    return [
        f"### `{definition.name}`",
        ast.get_docstring(definition),
        f"Provided from {' and from '.join(origins)}." if origins else "",
        f"Also named {', '.join(aliases)}." if aliases else "",
        field_table(definition, lines),
        function_list(definition),
    ]


def page():
    captures = {parser.capture for parsers in registry().parsers.values() for parser in parsers}
    live = captures - {"ticket", "comments"}
    sources = {"a machine": facts_from(live), "a ticket": facts_from(["ticket"])}
    blocks = ["# Facts", INTRODUCTION]
    for found in pkgutil.iter_modules(facts.__path__, "accel_doctor.facts."):
        module = import_module(found.name)
        source = inspect.getsource(module)
        tree = ast.parse(source)
        blocks += [f"## `{found.name}`", ast.get_docstring(tree), function_list(tree)]
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                blocks += class_blocks(module, node, source.splitlines(), sources)
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    print(page(), end="")
