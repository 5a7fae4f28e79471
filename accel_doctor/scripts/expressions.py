"""Evaluates expressions as far as the source allows."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from accel_doctor.scripts import constants
from accel_doctor.scripts.devices import Process
from accel_doctor.scripts.torch_calls import Call, imported_call, method_call, object_call
from accel_doctor.scripts.values import (
    Function,
    Imported,
    Known,
    Place,
    Scope,
    Thing,
    Value,
    forget,
    integer,
    items_of,
    listed,
    text,
)

_MAX_STEPS = 500_000
_HARMLESS = ("print", "isinstance", "type", "repr", "super")
_EXITS = ("exit", "quit", "sys.exit", "os._exit")
_LAUNCHERS = ("spawn", "run", "Fire", "notebook_launcher")


class Exit(Exception):
    """The path ends here."""


class TooLong(Exception):
    """The script takes more steps to follow than are allowed."""


class Evaluator(ABC):
    def __init__(self, process: Process) -> None:
        self.process, self.scope = process, Scope()
        self._steps = 0

    @abstractmethod
    def enter(self, function: Function, call: Call | None) -> Value:
        """Follow a call into the script's own function. With no call, its arguments are unknown."""

    @abstractmethod
    def assign(self, target: ast.expr, value: Value) -> None:
        """Bind a name, an attribute or an item."""

    @contextmanager
    def perhaps(self) -> Iterator[None]:
        """Code that may or may not run. Nothing is noted in it, and what it changes is unknown."""
        before, self.process.certain = self.process.certain, False
        try:
            yield
        except Exit:
            pass
        finally:
            self.process.certain = before

    def value(self, node: ast.expr | None) -> Value:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise TooLong
        if node is None:
            return None
        found: Value = getattr(self, f"_on_{type(node).__name__.lower()}", self._on_other)(node)
        return found

    def _on_other(self, node: ast.expr) -> Value:
        outer, self.scope = self.scope, Scope(self.scope)
        inner = list(ast.walk(node))
        # A comprehension's and a lambda's own names hide the outer ones.
        self.scope.names.update({n.arg: None for n in inner if isinstance(n, ast.arg)})
        stored = (n for n in inner if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
        self.scope.names.update({name.id: None for name in stored})
        with self.perhaps():
            for child in ast.iter_child_nodes(node):
                part = child.iter if isinstance(child, ast.comprehension) else child
                if isinstance(part, ast.expr):
                    forget(self.value(part))
        self.scope = outer
        return None

    def _on_constant(self, node: ast.Constant) -> Value:
        plain = node.value is None or isinstance(node.value, (str, int, float))
        huge = isinstance(node.value, int) and abs(node.value) > 2**64
        return Known(node.value, node) if plain and not huge else None  # type: ignore[arg-type]

    def _on_name(self, node: ast.Name) -> Value:
        scope = self.scope.holder(node.id)
        if not scope:
            return Known("__main__", node) if node.id == "__name__" else None
        if scope.names[node.id] is None:
            scope.names[node.id] = Thing()
        if not self.process.certain:
            self.process.release([scope.names[node.id]])
        return scope.names[node.id]

    def _on_namedexpr(self, node: ast.NamedExpr) -> Value:
        self.assign(node.target, value := self.value(node.value))
        return value

    def _on_attribute(self, node: ast.Attribute) -> Value:
        return self.attribute(self.value(node.value), node)

    def attribute(self, base: Value, node: ast.Attribute) -> Value:
        if isinstance(base, Imported):
            return Imported(f"{base.name}.{node.attr}")
        if isinstance(base, Place) and node.attr == "type":
            return Known(base.kind, node)
        if not isinstance(base, Thing):
            return None
        found = base.attributes.get(node.attr)
        if isinstance(found, Function) and base.kind != "class":
            return found._replace(owner=base)
        if found is None and node.attr == "device" and base.kind == "tensor":
            return base.place
        if found is None:
            found = Thing()
        if (
            isinstance(found, Thing)
            and base.kind != "parallel"
            and not base.owner
            and found is not base
        ):
            found.owner = found.owner or base
        return found

    def _on_list(self, node: ast.List | ast.Tuple) -> Value:
        items = [self.value(element) for element in node.elts]
        return None if any(isinstance(e, ast.Starred) for e in node.elts) else listed(items)

    _on_tuple = _on_list

    def _on_dict(self, node: ast.Dict) -> Value:
        thing, keys = Thing(), [text(self.value(key)) for key in node.keys]
        values = [self.value(value) for value in node.values]
        forget(*values)
        if None not in keys:
            thing.attributes = {str(key): value for key, value in zip(keys, values)}
        return thing

    def _on_subscript(self, node: ast.Subscript) -> Value:
        base, index = self.value(node.value), self.value(node.slice)
        items, position = items_of(base), integer(index)
        if items is not None and position is not None and -len(items) <= position < len(items):
            return items[position]
        if isinstance(base, Thing) and (key := text(index)) in base.attributes:
            return base.attributes[key]
        forget(base)
        return None

    def _on_joinedstr(self, node: ast.JoinedStr) -> Value:
        return constants.joined([self.value(part) for part in node.values], node)

    def _on_formattedvalue(self, node: ast.FormattedValue) -> Value:
        value = self.value(node.value)
        return None if node.format_spec or node.conversion != -1 else value

    def _on_binop(self, node: ast.BinOp) -> Value:
        left, right = self.value(node.left), self.value(node.right)
        if place := self.process.meet([(left, node.left), (right, node.right)]):
            return Thing("moved" if isinstance(node.op, ast.MatMult) else "tensor", place)
        return constants.binary(node.op, left, right, node)

    def _on_compare(self, node: ast.Compare) -> Value:
        left, right, *more = (self.value(part) for part in (node.left, *node.comparators))
        return None if more else constants.binary(node.ops[0], left, right, node)

    def _on_unaryop(self, node: ast.UnaryOp) -> Value:
        value = self.value(node.operand)
        if isinstance(node.op, ast.Not) and (truth := constants.truth(value)) is not None:
            return Known(not truth, node)
        negated = isinstance(node.op, ast.USub)
        return constants.binary(ast.Sub(), Known(0, node), value, node) if negated else None

    def _on_boolop(self, node: ast.BoolOp) -> Value:
        deciding = isinstance(node.op, ast.Or)
        for position, operand in enumerate(node.values):
            truth = constants.truth(value := self.value(operand))
            if truth is deciding or operand is node.values[-1]:
                return value
            if truth is None:
                with self.perhaps():
                    rest = [self.value(later) for later in node.values[position + 1 :]]
                    forget(value, *rest)
                    if not deciding and False in map(constants.truth, rest):
                        return Known(False, node)
                break
        return None

    def _on_ifexp(self, node: ast.IfExp) -> Value:
        if (truth := constants.truth(self.value(node.test))) is not None:
            return self.value(node.body if truth else node.orelse)
        with self.perhaps():
            forget(self.value(node.body), self.value(node.orelse))
        return None

    def _on_call(self, node: ast.Call) -> Value:
        return self._result_of(node) or Thing()

    def _result_of(self, node: ast.Call) -> Value:
        method = node.func if isinstance(node.func, ast.Attribute) else None
        base = self.value(method.value) if method else None
        callee = self.attribute(base, method) if method else self.value(node.func)
        positional = [self.value(argument) for argument in node.args]
        call = Call(node, positional, {k.arg: self.value(k.value) for k in node.keywords})
        builtin = node.func.id if callee is None and isinstance(node.func, ast.Name) else ""
        if builtin in _EXITS or (isinstance(callee, Imported) and callee.name in _EXITS):
            raise Exit
        if builtin:
            return self._builtin_call(builtin, call)
        if isinstance(callee, Imported):
            return self._imported_call(callee.name, call)
        if isinstance(callee, Function):
            return self.enter(callee, call)
        if isinstance(callee, Thing) and callee.kind == "class":
            return self._instance(callee, call)
        if method and isinstance(base, Known):
            return constants.string_method(base, method.attr, positional, node)
        if method and not (isinstance(base, Thing) and method.attr in base.attributes):
            thing = base if isinstance(base, Thing) else Thing()
            return method_call(self.process, thing, method.attr, call)
        return object_call(self.process, callee if isinstance(callee, Thing) else Thing(), call)

    def _builtin_call(self, name: str, call: Call) -> Value:
        if name == "__import__" and call.positional and (module := text(call.positional[0])):
            return Imported(module.partition(".")[0])
        result = None if call.named else constants.builtin(name, call.positional, call.node)
        if result is None and name not in _HARMLESS:
            forget(*call.values)
        return result

    def _imported_call(self, name: str, call: Call) -> Value:
        result = imported_call(self.process, name, call)
        started = call.positional[0] if call.positional else None
        if isinstance(started, Function) and name.rpartition(".")[2] in _LAUNCHERS:
            if name.endswith("spawn"):  # a new process, which may have inherited a late mask
                self.process.count = None if self.process.mask_pending else self.process.count
                self.process.first_use = None
            self.enter(started, None)
        return result

    def _instance(self, class_: Thing, call: Call) -> Thing:
        instance = Thing("module", self.process.default) if class_.makes == "module" else Thing()
        instance.attributes = {
            name: value
            for name, value in class_.attributes.items()
            if class_.makes or isinstance(value, Function)  # a dataclass's values are mere defaults
        }
        if isinstance(constructor := class_.attributes.get("__init__"), Function):
            self.enter(constructor._replace(owner=instance), call)
        else:
            forget(*call.values)
        if class_.makes == "module":
            parts = [v for v in call.values if isinstance(v, Thing)]
            instance.place = None if any(p.place for p in parts) else self.process.default
        return instance
