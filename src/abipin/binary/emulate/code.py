"""A library's code: who calls whom, found by a search of its bytes, and decoding on demand.

Compilers move repeated instructions out into little functions, which end in a return or in a jump
to the function that was to be called. Here those are put back where they came from.
"""

import bisect
import importlib
import re
from collections.abc import Iterable, Iterator
from itertools import filterfalse
from typing import NamedTuple

import capstone

from abipin.binary.emulate.calls import Calls
from abipin.binary.emulate.machine import (
    ADDRESS_MASK,
    Architecture,
    Equality,
    State,
    Step,
    Transfer,
    advance,
    register,
)
from abipin.binary.emulate.memory import Memory, Value
from abipin.binary.image import ARM64, X86_64, Image, Unreadable

_ARCHITECTURES = {X86_64: "abipin.binary.emulate.x86", ARM64: "abipin.binary.emulate.arm64"}
_DECODE_AHEAD_BYTES = 96
_MAX_BLOCK_STEPS = 4096
_MAX_OUTLINED_BYTES = 160
_MAX_EARLY_BYTES = 64
_TRAP = Transfer("trap")
NEVER_RETURNS = re.compile(
    r"abort|__stack_chk_fail|__assert_(fail|rtn)|_Unwind_Resume|_?Py_FatalError(Func)?"
    r"|__cxa_(re)?throw|_CxxThrowException|_ZSt9terminatev|_ZSt\d+__throw_.*"
)


class Block(NamedTuple):
    steps: list[Step]
    transfer: Transfer
    sites: list[int]  # the address after each instruction
    end: int
    equality: Equality | None = None


class Code:
    def __init__(self, image: Image, watched: Iterable[str]) -> None:
        """`watched` are the imported functions that `uses` can be asked about."""
        if image.architecture not in _ARCHITECTURES:
            raise Unreadable(f"code for {image.architecture} cannot be read")
        module = importlib.import_module(_ARCHITECTURES[image.architecture])
        self._architecture: Architecture = module.ARCHITECTURE
        if image.system not in self._architecture.conventions:
            raise Unreadable(f"code for {image.system} on {image.architecture} cannot be read")
        self.image = image
        self.convention = self._architecture.conventions[image.system]
        self.imports = image.imports()
        self._at_start = State(Memory(image, self.imports), {})
        self._entries = image.functions()
        if not self._entries:
            raise Unreadable("it has no unwind tables, which tell where its functions start")
        self._starts = sorted(self._entries)
        self.stubs: dict[int, str] = {}
        self._calls = Calls()
        self._uses: dict[str, set[int]] = {name: set() for name in watched}
        self._search()
        self._decoder = capstone.Cs(*self._architecture.capstone_mode)
        self._decoded: dict[int, tuple[int, int, str, str]] = {}
        self._blocks: dict[int, Block] = {}
        self._outlined: dict[int, Block | None] = {}
        if image.system == "windows":
            self._add_early_entries()

    def uses(self, *names: str) -> set[int]:
        """The sites that call these imported functions, or load their addresses."""
        return self._at_origin(site for name in names for site in self._uses[name])

    def calls_to(self, functions: Iterable[int]) -> set[int]:
        """The sites that call or jump to these functions from another."""
        return self._at_origin(
            site
            for function in functions
            for site in self._calls.to(function)
            if self.function_at(site) != function
        )

    def starts_before(self, site: int) -> Iterator[int]:
        """Where a walk to `site` could start, the nearest first.

        That is after a call, where an instruction is sure to start. The last is the entry.
        """
        entry = self.function_at(site)
        for start, target in self._calls.before(site):
            if self.function_at(start) != entry:
                break
            if target in self.stubs or self.is_entry(target):
                yield start
        yield entry

    def function_at(self, site: int) -> int:
        """The entry point of the function that holds this address."""
        return self._entries[self._starts[max(0, bisect.bisect_left(self._starts, site) - 1)]]

    def functions_at(self, sites: Iterable[int]) -> set[int]:
        """The entry points of the functions that hold these addresses."""
        return set(map(self.function_at, sites))

    def is_entry(self, address: int) -> bool:
        """Whether a function starts at this address."""
        return self._entries.get(address) == address

    def imported(self, target: Value) -> str | None:
        """The name of the imported function that a call of `target` comes to."""
        if target is None:
            return None
        return self.stubs.get(target) or self._at_start.memory.symbols.get(target)

    def block(self, address: int) -> Block:
        """The instructions from this address up to the next transfer of control, decoded once."""
        if address not in self._blocks:
            self._blocks[address] = self._with_outlined(self._lift(address))
        return self._blocks[address]

    def _search(self) -> None:
        search = self._architecture
        # Older linkers put tables in the code's segment, whose bytes may look like a call.
        first, last = self._starts[0], self.image.end_of_functions() or ADDRESS_MASK
        for base, code in self.image.code():
            self._calls.add(*search.find_calls(base, code), range(first + 1, last + 1))
            for start, slot in search.find_stubs(base, code):
                if slot in self.imports:
                    self.stubs[start] = self.imports[slot]
        for start, name in self.stubs.items():
            if name in self._uses:
                self._uses[name].update(self._calls.to(start))
        watched = {slot for slot, name in self.imports.items() if name in self._uses}
        if watched := set(filterfalse(self.image.is_for_a_stub, watched)):
            self._search_slots(watched)

    def _search_slots(self, watched: set[int]) -> None:
        """Find the calls that go through an import's slot, with no stub between."""
        for base, code in self.image.code():
            for site, slot in self._architecture.find_slot_uses(base, code, watched):
                if not self._is_in_stub(site):
                    self._uses[self.imports[slot]].add(site)

    def _add_early_entries(self) -> None:
        """MSVC may put a function's first test before its prologue, where no table lists it."""
        for called in self._calls.called - self._entries.keys():
            following = bisect.bisect_right(self._starts, called)
            if following == len(self._starts) or not self._leads_to(called, following):
                continue
            listed = self._entries[self._starts[following]]
            for piece in self._starts[following:]:
                if self._entries[piece] != listed:
                    break
                self._entries[piece] = called
            self._entries[called] = called
        self._starts = sorted(self._entries)

    def _leads_to(self, address: int, index: int) -> bool:
        """Whether the code at `address` is a test that goes on into a piece which nothing calls."""
        start = self._starts[index]
        if start - address > _MAX_EARLY_BYTES or start in self._calls.called:
            return False
        block = self._lift(address)
        ways = (block.end, block.transfer.target(self._at_start))
        return block.transfer.condition is not None and start in ways

    def _is_in_stub(self, site: int) -> bool:
        """A function's last jump looks like a stub too, but nothing calls it."""
        starts = range(site - 12, site)
        return any(start in self.stubs and start in self._calls.called for start in starts)

    def _at_origin(self, sites: Iterable[int]) -> set[int]:
        """`sites`, with those in outlined code replaced by the calls of that code."""
        found: set[int] = set()
        for site in sites:
            function = self.function_at(site)
            outlined = function in self._calls.called and self._outlined_at(function)
            is_outlined = outlined and site in outlined.sites
            found.update(self._calls.to(function) if is_outlined else [site])
        return found

    def _outlined_at(self, function: int) -> Block | None:
        """The function's code, if it is short and runs straight to its end."""
        if function not in self._outlined:
            following = bisect.bisect_right(self._starts, function)
            ends = self._starts[following : following + 1]
            is_short = all(end - function <= _MAX_OUTLINED_BYTES for end in ends)
            block = self._lift(function) if is_short and function not in self.stubs else None
            self._outlined[function] = block if block and self._leaves(block, function) else None
        return self._outlined[function]

    def _leaves(self, block: Block, function: int) -> bool:
        kind, _, test, target = block.transfer
        if kind == "call":  # what GCC splits off for a failed assertion
            return self._never_returns(block)
        if kind != "jump" or test:
            return kind == "return"
        return target is None or target in self.stubs or self.function_at(target + 1) != function

    def _never_returns(self, block: Block) -> bool:
        target = block.transfer.target(self._at_start)
        return bool(NEVER_RETURNS.fullmatch(self.imported(target) or ""))

    def _with_outlined(self, block: Block) -> Block:
        target = block.transfer.fixed_target if block.transfer.kind == "call" else None
        outlined = self._outlined_at(target) if target else None
        if not outlined:
            return block
        top = register(self.convention.stack_pointer, 8)
        pushed = self.convention.return_address_bytes
        steps = [*block.steps, advance(top, -pushed), *outlined.steps, advance(top, pushed)]
        is_return = outlined.transfer.kind == "return"
        onward = Transfer.to(block.end) if is_return else outlined.transfer._replace(kind="call")
        return Block(steps, onward, block.sites + outlined.sites, block.end)

    def _lift(self, address: int) -> Block:
        steps: list[Step] = []
        sites, previous = [], ""
        while len(steps) < _MAX_BLOCK_STEPS and (instruction := self._decode(address)):
            _, size, mnemonic, operands = instruction
            address += size
            sites.append(address)
            lifted = self._architecture.lift(mnemonic, operands, address)
            if not isinstance(lifted, Transfer):
                steps.append(lifted)
                previous = f"{mnemonic} {operands}"
            elif lifted.condition:
                equality = self._architecture.equality(f"{previous}; {mnemonic} {operands}")
                return Block(steps, lifted, sites, address, equality)
            elif routine := self._stack_routine(lifted, address - size, address):
                steps.append(routine)
            else:
                return Block(steps, lifted, sites, address)
        return Block(steps, Transfer.to(address) if instruction else _TRAP, sites, address)

    def _stack_routine(self, transfer: Transfer, call: int, after: int) -> Step | None:
        if transfer.kind != "call" or self.image.system != "windows":
            return None
        return self._architecture.stack_routine(self.image, call, after)

    def _decode(self, address: int) -> tuple[int, int, str, str] | None:
        if address not in self._decoded:
            ahead = self.image.read(address, _DECODE_AHEAD_BYTES)
            if ahead:
                for instruction in self._decoder.disasm_lite(ahead, address):
                    self._decoded[instruction[0]] = instruction
        return self._decoded.get(address)
