"""The device state of the process that a script would start, and what goes wrong in it."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from accel_doctor.engine.literals import without_literals
from accel_doctor.engine.model import Json
from accel_doctor.scripts.source import Script
from accel_doctor.scripts.values import Known, Place, Thing, Value, integer, items_of, text

MASK = "CUDA_VISIBLE_DEVICES"
CPU = Place("cpu")


class Machine(NamedTuple):
    """`count_under` tells how many devices a mask leaves. None is unknown, as for `visible`."""

    mask: str | None
    visible: int | None
    installed: int
    count_under: Callable[[str], int | None]
    checks_through_nvml: bool = False


class Process:
    """Nothing is noted unless it is `certain`: on the path that the script is sure to take."""

    def __init__(self, script: Script, machine: Machine) -> None:
        self._script, self._machine = script, machine
        self.certain = True
        self.mask, self.count = machine.mask, machine.visible
        self.current: int | None = 0
        self.default: Place | None = CPU
        self.checks_through_nvml = machine.checks_through_nvml
        self.first_use: ast.expr | None = None
        self.mask_pending = False  # set too late for this process, but not for a child
        self.notes: dict[tuple[str, int], Json] = {}
        self._mask_line: int | None = None
        self._unused: list[Place] = []
        self._parallel: dict[Thing, tuple[Place, ast.Call]] = {}

    def _place(self, line: int) -> Json:
        cell, number = self._script.places[line - 1]
        source = self._script.lines[line - 1].strip()[:300]
        shared = {"cell": cell, "line": number, "source": without_literals(source)}
        return {**shared, "private": {"source": source}}

    def note(self, kind: str, node: ast.expr, replacement: str | None, **details: object) -> None:
        corrected = replacement and self._script.edited(node, replacement)[:400]
        found = {"kind": kind, **self._place(node.lineno), **details}
        found["corrected"] = corrected and without_literals(corrected)
        found["private"]["corrected"] = corrected
        self.notes.setdefault((kind, node.lineno), found)

    def set_mask(self, value: Value, node: ast.expr) -> None:
        mask = text(value)
        if self.first_use:
            self.mask_pending = True
            if self.certain and (mask is None or mask != self.mask):
                self.note("mask-late", node, None, after=self._place(self.first_use.lineno))
            return
        self.mask, self._mask_line = mask if self.certain else None, node.lineno
        self.count = None if self.mask is None else self._machine.count_under(self.mask)
        self._drop("mask-hides-all")
        deliberate = (self.mask or "").strip() in ("", "-1")
        if (
            isinstance(value, Known)
            and self.count == 0
            and self._machine.installed
            and not deliberate
        ):
            wanted = range(min(len(str(mask).split(",")), self._machine.installed))
            in_magic = self._script.lines[node.lineno - 1].lstrip().startswith("%")
            fixed = None if in_magic else f'"{",".join(map(str, wanted))}"'
            self.note(
                "mask-hides-all", value.node, fixed, mask=mask, installed=self._machine.installed
            )

    def _drop(self, kind: str) -> None:
        self.notes = {key: note for key, note in self.notes.items() if key[0] != kind}

    def start_child(self) -> None:
        """A child process reads the mask afresh, so a late one may have been meant for it."""
        self._drop("mask-late")

    def use_cuda(self, node: ast.expr) -> None:
        if self.certain and not self.first_use:
            self.first_use = node

    def place_of(self, value: Value, node: ast.expr) -> Place | None:
        if isinstance(value, Place):
            return value
        if (number := integer(value)) is not None:
            return Place("cuda", number, node) if number >= 0 else None
        named = re.fullmatch(r"(cpu|cuda)(?::(\d{1,6}))?", text(value) or "")
        if not named or not isinstance(value, Known):
            return None
        if named[1] == "cpu":
            return CPU
        return Place("cuda", int(named[2]) if named[2] else None, value.node, quoted=True)

    def declare(self, place: Place | None) -> None:
        """torch.device alone raises nothing, so it is judged where it is used, or at the end."""
        if place and self.certain:
            self._unused.append(place)

    def use(self, place: Place | None, node: ast.expr) -> Place | None:
        """Put something on a device, and return which one that is."""
        self._unused = [other for other in self._unused if other != place]
        if not place or place.kind == "cpu":
            return place
        self.use_cuda(node)
        if self.certain:
            self._check_ordinal(place)
        return place._replace(number=self.current) if place.number is None else place

    def release(self, values: Sequence[Value]) -> None:
        """A device that is named under a condition is not an unused one."""
        self._unused = [place for place in self._unused if place not in values]

    def _logical(self, numbers: Sequence[int]) -> list[int]:
        """What the author meant: physical numbers through the mask, else the first devices."""
        count = self.count or 0
        items = [item.strip() for item in (self.mask or "").split(",")][:count]
        if all(str(number) in items for number in numbers):
            return [items.index(str(number)) for number in numbers]
        return list(range(min(len(numbers), count)))

    def _note_ordinal(
        self, node: ast.expr, numbers: Sequence[int], replacement: str | None
    ) -> None:
        set_at = self._place(self._mask_line) if self._mask_line else None
        details = {
            "numbers": list(numbers),
            "count": self.count,
            "mask": self.mask,
            "set_at": set_at,
        }
        self.note("ordinal", node, replacement, **details)

    def _check_ordinal(self, place: Place) -> None:
        if (
            place.node
            and place.number is not None
            and self.count is not None
            and place.number >= self.count
        ):
            meant = self._logical([place.number])
            named = f'"cuda:{meant[0]}"' if meant else '"cpu"'
            number = str(meant[0]) if meant else None
            self._note_ordinal(place.node, [place.number], named if place.quoted else number)

    def wrap(self, model: Value, ids: Value, ids_node: ast.expr | None, call: ast.Call) -> Thing:
        """DataParallel. With no GPU it ignores its ids, and with one id it moves the model."""
        wrapper = Thing("parallel")
        wrapper.attributes["module"] = model
        places = [self.place_of(item, ids_node or call) for item in items_of(ids) or ()]
        if ids_node is None and self.count:
            places = [Place("cuda", number) for number in range(self.count)]
        numbers = [place.number for place in places if place and place.number is not None]
        if not self.certain or self.count == 0 or not numbers or len(numbers) < len(places):
            self.move(wrapper, None)
            return wrapper
        self.use_cuda(call)
        if ids_node and self.check_ids(numbers, ids_node):
            return wrapper
        if len(numbers) == 1:
            self.move(wrapper, places[0])
        self._parallel[wrapper] = Place("cuda", numbers[0]), call
        return wrapper

    def check_ids(self, numbers: Sequence[int], node: ast.expr) -> bool:
        if beyond := self.certain and self.count is not None and max(numbers) >= self.count:
            self._note_ordinal(node, numbers, str(self._logical(numbers)) if self.count else None)
        return beyond

    def move(self, thing: Thing, place: Place | None) -> None:
        owner = thing.owner
        while owner:  # a part has moved, so the whole is in no one place
            owner.place, owner = None, owner.owner
        waiting, moved = [thing], set()
        while waiting:
            part = waiting.pop()
            moved.add(part)
            part.place = place if self.certain else None
            inner = (value for value in part.attributes.values() if isinstance(value, Thing))
            waiting += [value for value in inner if value.kind != "tensor" and value not in moved]

    def check_primary(self, wrapper: Thing) -> None:
        if wrapper not in self._parallel:
            return
        (primary, call), model = self._parallel.pop(wrapper), wrapper.attributes.get("module")
        if (
            self.certain
            and isinstance(model, Thing)
            and model.place
            and model.place.differs(primary)
        ):
            moved = f'{self._script.text_of(call)}.to("{primary}")'
            self.note("primary", call, moved, places=[str(model.place), str(primary)])

    def meet(self, operands: Sequence[tuple[Value, ast.expr]]) -> Place | None:
        """The one device of an operation's tensors. Two of them is a mismatch."""
        placed = [
            (value.place, node)
            for value, node in operands
            if isinstance(value, Thing) and value.place
            if value.kind in ("tensor", "module")
            or (value.kind, value.place.kind) == ("moved", "cuda")
        ]
        placed.sort(key=lambda found: found[0].kind == "cpu")
        for place, node in placed[1:]:
            if self.certain and place.differs(placed[0][0]):
                plain = isinstance(node, (ast.Name, ast.Attribute, ast.Call, ast.Subscript))
                source = self._script.text_of(node) if plain else f"({self._script.text_of(node)})"
                places = [str(place), str(placed[0][0])]
                self.note("mismatch", node, f'{source}.to("{places[1]}")', places=places)
                return None
        return placed[0][0] if len(placed) == len(operands) > 0 else None

    def check_load(self, call: ast.Call) -> None:
        located = len(call.args) > 1 or any(k.arg in (None, "map_location") for k in call.keywords)
        if not located and not any(isinstance(argument, ast.Starred) for argument in call.args):
            fixed = self._script.text_of(call)[:-1].rstrip(", ") + ', map_location="cpu")'
            self.note("load", call, fixed, count=self.count)

    def finish(self) -> None:
        for wrapper in list(self._parallel):
            self.check_primary(wrapper)
        for place in self._unused:
            self._check_ordinal(place)
