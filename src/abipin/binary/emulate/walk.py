"""Following every path through a function while keeping track of the values that are known.

Nothing is executed: a call of an imported function is only shown to an observer, who says what it
would return. A branch on an unknown value is followed both ways, once each.
"""

import contextlib
import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from abipin.binary.emulate.code import NEVER_RETURNS, Block, Code
from abipin.binary.emulate.machine import ADDRESS_MASK, Saved, State
from abipin.binary.emulate.memory import MODULE_STATE, SKIPPED, STACK_TOP, Memory, Value, is_skipped
from abipin.binary.image import Unreadable

MAX_INSTRUCTIONS = 5_000_000  # for one module
NOWHERE = -1  # a site that no walk passes
_MAX_LOOP_TURNS = 1 << 16
_FEW_TURNS = 32
_MAX_DEPTH = 5
_NEARBY_BLOCKS = 10
_NOTED_ARGUMENTS = 6
_SKIPPED_FRAME = range(STACK_TOP - (1 << 20), STACK_TOP)
_MINUS_ONE = (0xFFFF_FFFF, ADDRESS_MASK)


class PathEnds(Exception):
    """The path being followed goes no further."""


class Observer(Protocol):
    # Whether to go also where the known values say that the code does not. That is the only way
    # out of a loop whose turns cannot all be followed.
    thorough: bool

    def call(self, name: str) -> Value:
        """The result of an imported function. It may raise PathEnds."""

    def enters(self, function: int) -> bool:
        """Whether a call of one of the library's own functions is worth following."""


class Entered(NamedTuple):
    """A call that the walk has followed, with the first arguments that it may have."""

    function: int
    arguments: tuple[Value, ...]


@dataclass
class _Search:
    """One walk through one function. An edge is a branch's site and where it goes."""

    observer: Observer
    until: set[int] = field(default_factory=lambda: {NOWHERE})
    reach: float = math.inf  # how many blocks a path may go on for without passing one of `until`
    taken: dict[tuple[int, int], int] = field(default_factory=lambda: defaultdict(int))
    postponed: list[tuple[tuple[int, int], Saved, int]] = field(default_factory=list)
    repeated: set[tuple[int, int]] = field(default_factory=set)  # edges that this path took again
    ends_at_object: bool = False  # whether the first path that returns an object is enough
    strayed: int = 0  # blocks since the path passed one of `until`
    idle_turns: int = 0  # edges taken again since the last call


class Walker:
    def __init__(self, code: Code) -> None:
        self.code = code
        self.memory = Memory(code.image, code.imports)
        self.state = State(self.memory, {})
        self.visited: set[int] = set()  # the sites passed in thorough walks
        self.entered: list[Entered] = []  # the functions that the current path is inside
        self.resume: int | None = None  # where the current call returns to
        self.has_skipped = False  # whether the current walk began after its function's entry
        # Loops that call nothing only move data about, and on an impossible path they never end.
        self.finishes_idle_loops = False
        self._convention = code.convention
        self._statuses: dict[int, int] = {}
        self._explored: set[int] = set()  # the functions of which every path has been walked
        self._budget = MAX_INSTRUCTIONS

    def walk_function(self, entry: int, observer: Observer, until: set[int]) -> None:
        """Walk from a function's entry until every site in `until` has been passed."""
        self._start_at(entry)
        self._walk(entry, _Search(observer, until))

    def walk_nearby(self, start: int, observer: Observer, until: set[int]) -> None:
        """Walk from one of `Code.starts_before`, for as long as sites in `until` keep coming.

        What the code before `start` would have left behind has the value `SKIPPED`.
        """
        self._start_at(start)
        self._walk(start, _Search(observer, until, _NEARBY_BLOCKS))

    def suppose(self, result: Value, observer: Observer) -> bool:
        """Walk on as if the current call gave `result`, then come back. True if a path returns."""
        saved, resume = self.state.save(), self.resume
        self.state.registers[self._convention.result] = result
        returned = [] if resume is None else self._walk(resume, _Search(observer))
        self.state.restore(saved)
        self.resume = resume
        return bool(returned)

    def argument(self, index: int) -> Value:
        """An argument of the call that is being made, by the platform's calling convention."""
        names = self._convention.arguments
        if index < len(names):
            return self.state.registers.get(names[index])
        return self._stack_argument(index - len(names))

    def variadic(self, fixed: int, index: int) -> Value:
        """An argument of the `...` that follows `fixed` others."""
        if self._convention.variadic_on_stack:
            return self._stack_argument(index)
        return self.argument(fixed + index)

    def _stack_argument(self, index: int) -> Value:
        top = self.state.registers.get(self._convention.stack_pointer)
        return top and self.memory.load(top + self._convention.shadow_bytes + 8 * index, 8)

    def _start_at(self, address: int) -> None:
        names = self._convention
        registers: dict[str, Value]
        self.has_skipped = not self.code.is_entry(address)
        if not self.has_skipped:
            self.memory.reset_stack()
            # From Cython 3.1 the parts of a module's set-up take its state as their argument.
            registers = {names.arguments[0]: MODULE_STATE, names.stack_pointer: STACK_TOP - 8}
        else:
            self.memory.reset_stack(_SKIPPED_FRAME)
            registers = dict.fromkeys(names.registers, SKIPPED)
            registers[names.stack_pointer] = _SKIPPED_FRAME.start
        self.state = State(self.memory, registers)
        self.entered.clear()

    def _walk(self, start: int, search: _Search) -> list[Value]:
        """The value that each returning path returns."""
        search.postponed.append(((0, start), self.state.save(), 0))
        returned = []
        while search.postponed and search.until:
            edge, saved, search.strayed = search.postponed.pop()
            if not search.taken[edge]:
                search.taken[edge] += 1
                search.idle_turns, search.repeated = 0, set()
                self.state.restore(saved)
                with contextlib.suppress(PathEnds):
                    returned.append(self._follow(edge[1], search))
                    if search.ends_at_object and self.memory.is_object(returned[-1]):
                        break
        return returned

    def _follow(self, address: int, search: _Search) -> Value:
        while search.until and search.strayed < search.reach:
            block = self._run(address, search)
            kind, get_target, test, _ = block.transfer
            target = get_target(self.state)
            if kind == "return":
                return self.state.registers.get(self._convention.result)
            if kind == "call":
                self._call(target, block.end, search.observer)
                address, search.idle_turns = block.end, 0
                if self.code.is_entry(address):  # so the call does not return
                    break
            elif target is None:
                break
            elif test:
                address = self._branch(block, target, test(self.state), search)
            elif name := self.code.imported(target):
                self.resume = None
                return search.observer.call(name)
            else:
                address = target
        raise PathEnds

    def _run(self, address: int, search: _Search) -> Block:
        block, state = self.code.block(address), self.state
        self._budget -= len(block.sites) + 1
        if self._budget < 0:
            raise Unreadable(f"its import code is over the limit of {MAX_INSTRUCTIONS:,} steps")
        for step in block.steps:
            step(state)
        if search.observer.thorough:
            self.visited.update(block.sites)
        search.strayed += 1
        # Only calls count: an address that was loaded may be called anywhere further on.
        if block.end in search.until:
            search.until.remove(block.end)
            search.strayed = 0
        return block

    def _branch(self, block: Block, target: int, holds: bool | None, search: _Search) -> int:
        taken, onward, jump = search.taken, (block.end, block.end), (block.end, target)
        jumps = bool(taken[onward]) if holds is None else holds
        edge, other = (jump, onward) if jumps else (onward, jump)
        if taken[edge] and (holds is None or not self._may_repeat(edge, search)):
            raise PathEnds
        proof = block.equality if holds is None else None
        if (holds is None or search.observer.thorough) and not taken[edge] and not taken[other]:
            saved = self.state.save()
            if proof and proof.if_jumps != jumps:
                proof.operand.set(self.state, proof.value)
                here, saved = saved, self.state.save()
                self.state.restore(here)
            search.postponed.append((other, saved, search.strayed))
        if proof and proof.if_jumps == jumps:
            proof.operand.set(self.state, proof.value)
        taken[edge] += 1
        return edge[1]

    def _may_repeat(self, edge: tuple[int, int], search: _Search) -> bool:
        turns = search.taken[edge]
        if search.observer.thorough:
            if turns > _FEW_TURNS and edge not in search.repeated:
                return False  # an earlier path has been through this loop
            search.repeated.add(edge)
            search.idle_turns += 1
        is_idle = search.idle_turns > _FEW_TURNS and not self.finishes_idle_loops
        return turns < _MAX_LOOP_TURNS and not is_idle

    def _call(self, target: Value, resume: int, observer: Observer) -> None:
        result = None
        if name := self.code.imported(target):
            if NEVER_RETURNS.fullmatch(name):
                raise PathEnds
            if "chkstk" in name:  # a stack probe keeps every register
                return
            self.resume = resume
            result = observer.call(name)
            for argument in self._convention.arguments:
                self.state.registers[argument] = None
        elif is_skipped(target):
            result = SKIPPED
        elif target is not None and len(self.entered) < _MAX_DEPTH and observer.enters(target):
            result = self._enter(target, observer)
        elif target is not None:
            result = self._statuses.get(target)
        self.state.registers[self._convention.result] = result
        self.state.flags = None

    def _enter(self, function: int, observer: Observer) -> Value:
        saved, pointer = self.state.save(), self._convention.stack_pointer
        top = self.state.registers.get(pointer)
        arguments = tuple(map(self.argument, range(_NOTED_ARGUMENTS)))
        self.state.registers[pointer] = (
            top and top - self._convention.return_address_bytes & ADDRESS_MASK
        )
        self.entered.append(Entered(function, arguments))
        is_known = observer.thorough and function in self._explored
        returned = self._walk(function, _Search(observer, ends_at_object=is_known))
        self.entered.pop()
        self.state.restore(saved)
        if not returned and not observer.thorough:
            raise PathEnds
        if not observer.thorough:  # a probe may assume nothing
            return returned[0] if len(set(returned)) == 1 else None
        self._explored.add(function)
        return self._on_success(function, returned)

    def _on_success(self, function: int, returned: list[Value]) -> Value:
        """Cython's helpers fail with NULL or with a lower status than they succeed with."""
        if objects := [value for value in returned if self.memory.is_object(value)]:
            return objects[0]
        values = set(returned)
        if len(values) == 1:
            return returned[0]
        # Compilers go on to use such a status as a constant, so it is kept for later calls.
        if 1 in values and values <= {None, 0, 1, *_MINUS_ONE}:
            return self._statuses.setdefault(function, 1)
        if 0 in values and values <= {0, *_MINUS_ONE}:
            return self._statuses.setdefault(function, 0)
        return None
