"""Following every path through a function while keeping track of the values that are known.

Nothing is executed: a call of an imported function is only shown to an observer, who says what it
would return. A branch on an unknown value is followed both ways, once each.
"""

import re
from collections import Counter
from typing import Protocol

from abipin.abi.binary.code import Block, Code
from abipin.abi.binary.image import Unreadable
from abipin.abi.binary.machine import ADDRESS_MASK, Condition, Saved, State
from abipin.abi.binary.memory import MODULE_STATE, STACK_TOP, Memory, Value

MAX_INSTRUCTIONS = 5_000_000  # for one module
_MAX_LOOP_TURNS = 1 << 16
_MAX_DEPTH = 5
_NEVER_RETURNS = re.compile(
    r"abort|__stack_chk_fail|__assert_(fail|rtn)|_Unwind_Resume|_?Py_FatalError(Func)?"
    r"|__cxa_(re)?throw|_CxxThrowException|_ZSt9terminatev|_ZSt\d+__throw_.*"
)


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


class Walker:
    def __init__(self, code: Code) -> None:
        self.code = code
        self.memory = Memory(code.image, code.imports)
        self.state = State(self.memory, {})
        self.visited: set[int] = set()  # the sites passed in thorough walks
        self.entered: list[int] = []  # the functions that the current path is inside
        self.resume: int | None = None  # where the current call returns to
        self._convention = code.convention
        self._budget = MAX_INSTRUCTIONS

    def walk_function(self, entry: int, observer: Observer, until: set[int]) -> None:
        """Walk from a function's entry until every site in `until` has been passed."""
        self.memory.undo_to(0)
        self.entered.clear()
        # From Cython 3.1 the parts of a module's set-up take its state as their argument.
        registers: dict[str, Value] = {self._convention.arguments[0]: MODULE_STATE}
        self.state = State(self.memory, registers | {self._convention.stack_pointer: STACK_TOP - 8})
        self._walk(entry, observer, until)

    def suppose(self, result: Value, observer: Observer) -> bool:
        """Walk on as if the current call gave `result`, then come back. True if a path returns."""
        saved, resume = self.state.save(), self.resume
        self.state.registers[self._convention.result] = result
        returned = [] if resume is None else self._walk(resume, observer)
        self.state.restore(saved)
        self.resume = resume
        return bool(returned)

    def argument(self, index: int) -> Value:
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

    def _walk(self, start: int, observer: Observer, until: set[int] | None = None) -> list[Value]:
        """The value that each returning path returns."""
        taken: Counter[tuple[int, int]] = Counter()
        postponed = [((0, start), self.state.save())]
        returned = []
        while postponed and until != set():
            edge, saved = postponed.pop()
            if not taken[edge]:
                taken[edge] += 1
                self.state.restore(saved)
                try:
                    returned.append(self._follow(edge[1], observer, taken, postponed, until))
                except PathEnds:
                    continue
        return returned

    def _follow(
        self,
        address: int,
        observer: Observer,
        taken: Counter[tuple[int, int]],
        postponed: list[tuple[tuple[int, int], Saved]],
        until: set[int] | None,
    ) -> Value:
        state = self.state
        while until != set():
            block = self._run(address, observer, until)
            kind, target, test = (
                block.transfer.kind,
                block.transfer.target(state),
                block.transfer.condition,
            )
            if kind == "return":
                return state.registers.get(self._convention.result)
            if kind == "call":
                self._call(target, block.end, observer)
                address = block.end
                if self.code.is_entry(address):  # so the call does not return
                    break
            elif target is None:
                break
            elif test:
                address = self._branch(block.end, target, test, observer, taken, postponed)
            elif name := self._imported(target):
                self.resume = None
                return observer.call(name)
            else:
                address = target
        raise PathEnds

    def _run(self, address: int, observer: Observer, until: set[int] | None) -> Block:
        block = self.code.block(address)
        self._budget -= len(block.sites) + 1
        if self._budget < 0:
            raise Unreadable(f"its import code is over the limit of {MAX_INSTRUCTIONS:,} steps")
        for step in block.steps:
            step(self.state)
        if observer.thorough:
            self.visited.update(block.sites)
        if until:
            # Only calls count: an address that was loaded may be called anywhere further on.
            until.discard(block.end)
        return block

    def _branch(
        self,
        site: int,
        target: int,
        test: Condition,
        observer: Observer,
        taken: Counter[tuple[int, int]],
        postponed: list[tuple[tuple[int, int], Saved]],
    ) -> int:
        holds = test(self.state)
        jumps = bool(taken[site, site]) if holds is None else holds
        edge, other = ((site, target), (site, site)) if jumps else ((site, site), (site, target))
        if taken[edge] >= (1 if holds is None else _MAX_LOOP_TURNS):
            raise PathEnds
        if (holds is None or observer.thorough) and not taken[edge] and not taken[other]:
            postponed.append((other, self.state.save()))
        taken[edge] += 1
        return edge[1]

    def _call(self, target: Value, resume: int, observer: Observer) -> None:
        result = None
        if name := self._imported(target):
            if _NEVER_RETURNS.fullmatch(name):
                raise PathEnds
            if "chkstk" in name:  # a stack probe keeps every register
                return
            self.resume = resume
            result = observer.call(name)
            for argument in self._convention.arguments[:2]:
                self.state.registers[argument] = None
        elif target is not None and len(self.entered) < _MAX_DEPTH and observer.enters(target):
            result = self._enter(target, observer)
        self.state.registers[self._convention.result] = result
        self.state.flags = None

    def _enter(self, function: int, observer: Observer) -> Value:
        saved, pointer = self.state.save(), self._convention.stack_pointer
        top = self.state.registers.get(pointer)
        self.state.registers[pointer] = (
            top and top - self._convention.return_address_bytes & ADDRESS_MASK
        )
        self.entered.append(function)
        returned = self._walk(function, observer)
        self.entered.pop()
        self.state.restore(saved)
        if not returned and not observer.thorough:
            raise PathEnds
        # A function that gives an object on one path gives NULL on those that fail.
        objects = [value for value in returned if self.memory.is_object(value)]
        return objects[0] if objects else returned[0] if len(set(returned)) == 1 else None

    def _imported(self, target: Value) -> str | None:
        if target is None:
            return None
        return self.code.stubs.get(target) or self.memory.symbols.get(target)
