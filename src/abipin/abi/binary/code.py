"""A library's code: who calls whom, found by a search of its bytes, and decoding on demand."""

import bisect
import importlib
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import capstone

from abipin.abi.binary.image import ARM64, X86_64, Image, Unreadable
from abipin.abi.binary.machine import Architecture, Step, Transfer

_ARCHITECTURES = {X86_64: "abipin.abi.binary.x86", ARM64: "abipin.abi.binary.arm64"}
_DECODE_AHEAD_BYTES = 192
_MAX_BLOCK_STEPS = 4096
_TRAP = Transfer("trap")
# Two routines of Windows compilers keep the result register: the stack probe, whose call is
# followed by `sub rsp, rax`, and the check of the stack cookie, which follows `xor rcx, rsp`.
_AFTER_STACK_PROBE = (b"\x48\x2b\xe0", b"\x48\x29\xc4")
_BEFORE_COOKIE_CHECK = (b"\x48\x33\xcc", b"\x48\x33\xcd")


class Block(NamedTuple):
    steps: list[Step]
    transfer: Transfer
    sites: list[int]  # the address after each instruction
    end: int


class Code:
    def __init__(self, image: Image, watched: Iterable[str]) -> None:
        """`watched` are the imported functions that `uses` can be asked about."""
        if image.architecture not in _ARCHITECTURES:
            raise Unreadable(f"code for {image.architecture} cannot be read")
        module = importlib.import_module(_ARCHITECTURES[image.architecture])
        self._architecture: Architecture = module.ARCHITECTURE
        self.image = image
        self.convention = self._architecture.conventions[image.system]
        self.imports = image.imports()
        self._entries = image.functions()
        if not self._entries:
            raise Unreadable("it has no unwind tables, which tell where its functions start")
        self._starts = sorted(self._entries)
        self.stubs: dict[int, str] = {}
        self._calls: dict[int, list[int]] = defaultdict(list)
        self._uses: dict[str, set[int]] = {name: set() for name in watched}
        self._search()
        self._decoder = capstone.Cs(*self._architecture.capstone_mode)
        self._decoded: dict[int, tuple[int, int, str, str]] = {}
        self._blocks: dict[int, Block] = {}

    def uses(self, *names: str) -> set[int]:
        """The sites that call these imported functions, or load their addresses."""
        return {site for name in names for site in self._uses[name]}

    def calls_to(self, functions: Iterable[int]) -> set[int]:
        """The sites that call or jump to these functions from another."""
        return {
            site
            for function in functions
            for site in self._calls.get(function, ())
            if self.function_at(site) != function
        }

    def function_at(self, site: int) -> int:
        return self._entries[self._starts[max(0, bisect.bisect_left(self._starts, site) - 1)]]

    def functions_at(self, sites: Iterable[int]) -> set[int]:
        return set(map(self.function_at, sites))

    def is_entry(self, address: int) -> bool:
        return self._entries.get(address) == address

    def block(self, address: int) -> Block:
        if address not in self._blocks:
            self._blocks[address] = self._lift_block(address)
        return self._blocks[address]

    def _search(self) -> None:
        search = self._architecture
        watched = {slot for slot, name in self.imports.items() if name in self._uses}
        for base, code in self.image.code():
            for site, target in search.find_calls(base, code):
                self._calls[target].append(site)
            for start, slot in search.find_stubs(base, code):
                if slot in self.imports:
                    self.stubs[start] = self.imports[slot]
            for site, slot in search.find_slot_uses(base, code, watched):
                # A stub's own jump is no use: the calls of the stub are.
                if not any(site - length in self.stubs for length in (6, 8)):
                    self._uses[self.imports[slot]].add(site)
        for start, name in self.stubs.items():
            if name in self._uses:
                self._uses[name].update(self._calls.get(start, ()))

    def _lift_block(self, address: int) -> Block:
        steps: list[Step] = []
        sites = []
        while len(steps) < _MAX_BLOCK_STEPS and (instruction := self._decode(address)):
            _, size, mnemonic, operands = instruction
            address += size
            sites.append(address)
            lifted = self._architecture.lift(mnemonic, operands, address)
            if not isinstance(lifted, Transfer):
                steps.append(lifted)
            elif mnemonic != "call" or not self._is_stack_routine(address - size, address):
                return Block(steps, lifted, sites, address)
        onward = Transfer("jump", lambda state: address) if instruction else _TRAP
        return Block(steps, onward, sites, address)

    def _is_stack_routine(self, call: int, after: int) -> bool:
        return self.image.system == "windows" and (
            self.image.read(after, 3) in _AFTER_STACK_PROBE
            or self.image.read(call - 3, 3) in _BEFORE_COOKIE_CHECK
        )

    def _decode(self, address: int) -> tuple[int, int, str, str] | None:
        if address not in self._decoded:
            ahead = self.image.read(address, _DECODE_AHEAD_BYTES)
            for instruction in self._decoder.disasm_lite(ahead, address) if ahead else ():
                self._decoded[instruction[0]] = instruction
        return self._decoded.get(address)
