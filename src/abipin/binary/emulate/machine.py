"""What instructions of every architecture are turned into: small functions on known values."""

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec

from abipin.binary.emulate.memory import Memory, Value, is_skipped
from abipin.binary.image import Image

ADDRESS_MASK = (1 << 64) - 1


class Flags(msgspec.Struct, frozen=True, gc=False):
    zero: bool
    negative: bool
    below: bool  # x86's carry, and the opposite of ARM's
    overflow: bool


class State:
    __slots__ = ("flags", "memory", "registers")

    def __init__(self, memory: Memory, registers: dict[str, Value]) -> None:
        self.memory = memory
        self.registers = registers
        self.flags: Flags | None = None

    def save(self) -> "Saved":
        """The registers, flags and memory as they are now, for `restore`."""
        return self.registers.copy(), self.flags, self.memory.mark()

    def restore(self, saved: "Saved") -> None:
        """Go back to what `save` returned, so that another branch can be followed."""
        self.registers, self.flags, mark = saved
        self.memory.undo_to(mark)


Saved = tuple[dict[str, Value], Flags | None, int]
Getter = Callable[[State], Value]
Step = Callable[[State], None]
Condition = Callable[[State], bool | None]
Operation = Callable[[int, int], int]


class Operand(msgspec.Struct, frozen=True):
    size: int  # in bytes
    get: Getter
    set: Callable[[State, Value], None]


class Transfer(NamedTuple):
    """An instruction that may go on somewhere other than at the next one."""

    kind: Literal["jump", "call", "return", "trap"]
    target: Getter = lambda state: None
    condition: Condition | None = None
    fixed_target: int | None = None  # where the instruction itself names it

    @classmethod
    def to(cls, address: int) -> "Transfer":
        """A jump to a known address."""
        return cls("jump", lambda state: address, None, address)


class Equality(NamedTuple):
    """What one way out of a branch proves. Compilers reuse such a register as the constant."""

    if_jumps: bool
    operand: Operand
    value: int


@dataclass(frozen=True)
class Convention:
    arguments: tuple[str, ...]
    result: str
    stack_pointer: str
    registers: tuple[str, ...]  # all that may hold a pointer
    return_address_bytes: int = 0  # that a call pushes
    shadow_bytes: int = 0  # below the arguments on the stack
    variadic_on_stack: bool = False


@dataclass(frozen=True)
class Architecture:
    capstone_mode: tuple[int, int]
    conventions: Mapping[str, Convention]  # by system
    lift: Callable[[str, str, int], Step | Transfer]  # mnemonic, operands, next address
    equality: Callable[[str], Equality | None]  # from two instructions, as "cmp eax, 1; jne 0x2f"
    # These search a segment's bytes. A site is the address that follows an instruction.
    find_calls: Callable[[int, bytes], tuple[list[int], list[int]]]  # sites, and their targets
    find_stubs: Callable[[int, bytes], Iterator[tuple[int, int]]]  # start, slot jumped through
    find_slot_uses: Callable[[int, bytes, set[int]], Iterator[tuple[int, int]]]  # site, slot
    # Windows compilers call routines that probe or guard the stack, and keep the registers. Given
    # the address of a call and the one after it, this gives what such a routine does.
    stack_routine: Callable[[Image, int, int], Step | None]


# By ARM's names.
_CONDITIONS: dict[str, Callable[[Flags], bool]] = {
    "eq": lambda flags: flags.zero,
    "mi": lambda flags: flags.negative,
    "lo": lambda flags: flags.below,
    "vs": lambda flags: flags.overflow,
    "ls": lambda flags: flags.below or flags.zero,
    "lt": lambda flags: flags.negative != flags.overflow,
    "le": lambda flags: flags.zero or flags.negative != flags.overflow,
}
_OPPOSITES = {"ne": "eq", "pl": "mi", "hs": "lo", "vc": "vs", "hi": "ls", "ge": "lt", "gt": "le"}


def condition(name: str) -> Condition:
    """The test of a condition code. It gives None where the flags are not known."""
    opposite = name in _OPPOSITES
    holds = _CONDITIONS.get(_OPPOSITES.get(name, name))
    if holds is None:
        return lambda state: None
    return lambda state: None if state.flags is None else holds(state.flags) != opposite


def number(text: str) -> int | None:
    """The integer that an operand spells; None if it is no number."""
    try:
        return int(text, 0)
    except ValueError:
        return None


def mask(size: int) -> int:
    """The number with every bit of `size` bytes set."""
    return (1 << 8 * size) - 1


def signed(value: int, size: int) -> int:
    """An unsigned value of `size` bytes, read as two's complement."""
    value &= mask(size)
    return value - (value >> 8 * size - 1 << 8 * size)


def flags_of(operation: Operation, left: int, right: int, size: int) -> Flags | None:
    """The flags as x86 sets them, if they are known. The operands are unsigned."""
    if (left | right) >> 24 and (is_skipped(left) or is_skipped(right)):
        return None
    exact, sign = operation(left, right), 1 << 8 * size - 1
    result = exact & 2 * sign - 1
    if operation is operator.sub:
        overflow = (left ^ right) & (left ^ result) & sign
    elif operation is operator.add:
        overflow = (left ^ result) & (right ^ result) & sign
    else:
        exact, overflow = result, 0
    return Flags(result == 0, result >= sign, exact != result, overflow != 0)


def clears_bit_field(bits: int) -> bool:
    """Whether `and` with this mask starts to set a bit field, such as a string's length.

    The bits that it keeps are padding, so it does not matter if they are unknown.
    """
    return not bits & 1 and bits.bit_length() in (0, 8, 16, 32, 64)


def nothing(state: State, value: Value = None) -> None:
    """The step of an instruction that changes nothing, and the setter of a constant."""


def constant(value: Value, size: int = 8) -> Operand:
    """An operand that always has this value."""
    return Operand(size, lambda state: value, nothing)


def register(name: str, size: int) -> Operand:
    """The low `size` bytes of a register, whose other bytes a write clears."""
    bits = mask(size)

    def get(state: State) -> Value:
        value = state.registers.get(name)
        return value and value & bits

    def put(state: State, value: Value) -> None:
        state.registers[name] = value and value & bits

    return Operand(size, get, put)


def in_memory(address: Getter, size: int) -> Operand:
    """The operand of `size` bytes at a computed address."""
    return Operand(
        size,
        lambda state: state.memory.load(address(state), size),
        lambda state, value: state.memory.store(address(state), size, value),
    )


def assign(target: Operand, source: Getter) -> Step:
    """The step that writes the source's value to the target."""
    put = target.set
    return lambda state: put(state, source(state))


def mapped(function: Callable[[int], int], source: Getter) -> Getter:
    """The source's value passed through `function`. What is not known stays so."""
    return lambda state: None if (value := source(state)) is None else function(value)


def advance(pointer: Operand, distance: int) -> Step:
    """The step that moves a pointer by a fixed distance."""
    return assign(pointer, mapped(lambda value: value + distance, pointer.get))


def combined(operation: Operation, left: Getter, right: Getter) -> Getter:
    """The result of an operation on two values, where both are known."""

    def get(state: State) -> Value:
        first, second = left(state), right(state)
        return None if first is None or second is None else operation(first, second)

    return get


def sign_extended(source: Operand) -> Getter:
    """The operand's value, read as signed."""
    return mapped(lambda value: signed(value, source.size), source.get)


def chosen(test: Condition, if_true: Getter, if_false: Getter) -> Getter:
    """One of two values, by a test, as a conditional move gives it."""

    def get(state: State) -> Value:
        holds = test(state)
        return None if holds is None else (if_true if holds else if_false)(state)

    return get


def in_order(*steps: Step) -> Step:
    """One step that does these steps in turn."""

    def run(state: State) -> None:
        for step in steps:
            step(state)

    return run


def forget_flags(state: State) -> None:
    """The step of an instruction whose effect on the flags is not followed."""
    state.flags = None
