"""64-bit ARM: the instructions that compilers make of Cython's import code.

Any other instruction makes what it writes unknown.
"""

import functools
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import capstone

from abipin.binary.emulate.machine import (
    ADDRESS_MASK,
    Architecture,
    Condition,
    Convention,
    Equality,
    Flags,
    Getter,
    Operand,
    Operation,
    State,
    Step,
    Transfer,
    advance,
    assign,
    chosen,
    clears_bit_field,
    combined,
    condition,
    constant,
    flags_of,
    forget_flags,
    in_memory,
    in_order,
    mapped,
    mask,
    nothing,
    number,
    register,
    sign_extended,
    signed,
)
from abipin.binary.emulate.memory import Value
from abipin.binary.image import Image

_REGISTER = re.compile(r"([xwbhsdq])(\d+)|v(\d+)\.(16b|8h|4s|2d)?.*")
_LANES = re.compile(r"v\d+\.(\d+)([bhsd])")
_SIZES = {"x": 8, "w": 4, "b": 1, "h": 2, "s": 4, "d": 8, "q": 16}
_ALIASES = {"fp": "x29", "lr": "x30"}
_MEMORY_ACCESS = re.compile(r"(ld|st)(?:u?r|n?(p))(s?)([bhw]?)")
_ARITHMETIC: dict[str, Operation] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "orr": operator.or_,
    "eor": operator.xor,
    "bic": lambda value, bits: value & ~bits,
    "lsl": lambda value, count: value << count % 64,
    "lsr": lambda value, count: value >> count % 64,
    "udiv": lambda value, by: by and value // by,
}
_COMPARISONS = {"cmp": "sub", "cmn": "add", "tst": "and", "ccmp": "sub", "ccmn": "add"}
_SELECTIONS: dict[str, Callable[[int], int]] = {
    "csel": operator.pos,
    "csinc": lambda value: value + 1,
    "csinv": operator.invert,
    "csneg": operator.neg,
}
_UNKNOWN = constant(None).get
_ZEROS = "#" + "0" * 16  # as capstone prints the 0 of a vector

# These match the highest byte of an instruction.
_BRANCH = re.compile(rb"[\x14\x17\x94\x97]")
_LOAD_OR_PAGE = re.compile(rb"[\xf9\x90\xb0\xd0\xf0]")
_BRANCH_TO_REGISTER = re.compile(rb"[\x00\x20]\x02\x1f\xd6")  # br x16, br x17
_BTI, _LOAD_LITERAL_X16 = 0xD503_245F, 0x5800_0010
# How far before a load from a slot its `adrp` is looked for.
_SHORT_REACH_BYTES, _LONG_REACH_BYTES = 1 << 8, 1 << 16
_KEPT_ACROSS_CALLS = range(19, 29)
_AFTER_STACK_PROBE = 0xCB2F_73FF  # sub sp, sp, x15, lsl #4
# MSVC pushes and pops the stack cookie in two routines, each of which is known by one instruction:
# `sub x17, sp, x17` and `sub x16, sp, x16`, as its fourth. The values are how far sp moves.
_COOKIE_ROUTINES = {0xCB31_63F1: -16, 0xCB30_63F0: 16}


@functools.lru_cache(maxsize=1 << 14)
def _lift(name: str, text: str) -> Step | Transfer:
    if access := _MEMORY_ACCESS.fullmatch(name):
        return _load_or_store(access, text)
    texts = text.split(", ")
    lifted = _transfer(name, texts) or _fill_lanes(name, texts) or _move(name, texts)
    return lifted or _compute(name, texts) or _other(name, texts)


def _equality(text: str) -> Equality | None:
    if zero := re.search(r"; cb(n?)z (\w+),", text):
        return Equality(not zero[1], _operand(zero[2]), 0)
    if compared := re.match(r"cmp (\w+), (#\w+); b\.(eq|ne) ", text):
        return Equality(compared[3] == "eq", _operand(compared[1]), _immediate(compared[2]))
    return None


def _transfer(name: str, texts: list[str]) -> Transfer | None:
    target, fixed = _operand(texts[-1]).get, number(texts[-1].removeprefix("#"))
    if name in ("bl", "blr"):
        return Transfer("call", target, None, fixed)
    if name.startswith("ret"):
        return Transfer("return")
    if name in ("brk", "udf"):
        return Transfer("trap")
    if name in ("b", "br") or name.startswith("b."):
        return Transfer("jump", target, condition(name[2:]) if "." in name else None, fixed)
    if name in ("cbz", "cbnz", "tbz", "tbnz"):
        tested, if_set = _operand(texts[0]).get, "n" in name
        bits = 1 << _immediate(texts[1]) if name.startswith("t") else ADDRESS_MASK
        return Transfer(
            "jump",
            target,
            lambda state: None if (v := tested(state)) is None else bool(v & bits) == if_set,
        )
    return None


def _fill_lanes(name: str, texts: list[str]) -> Step | None:
    """One value in every lane of a vector, which is how MSVC writes a run of equal lengths."""
    lanes = _LANES.fullmatch(texts[0])
    if name not in ("movi", "dup") or not lanes or "[" in texts[1] or texts[1] == _ZEROS:
        return None
    count, size = int(lanes[1]), _SIZES[lanes[2]]
    ones = mask(count * size) // mask(size)  # a 1 in each lane
    filled = mapped(lambda value: (value & mask(size)) * ones, _shifted(texts[1:]))
    return assign(_operand(texts[0]), filled)


def _move(name: str, texts: list[str]) -> Step | None:
    target = _operand(texts[0])
    if "[" in "".join(texts):  # one lane of a vector
        return None
    if name in ("mov", "movz", "fmov", "adr", "adrp") or texts[1:] in (["#0"], [_ZEROS]):
        return None if name in _COMPARISONS else assign(target, _shifted(texts[1:]))
    if name in ("mvn", "movn", "neg"):
        flip = operator.neg if name == "neg" else operator.invert
        return assign(target, mapped(flip, _shifted(texts[1:])))
    if name == "movk":
        shift = _immediate(texts[2].split()[1]) if texts[2:] else 0
        return _insert(target, _shifted(texts[1:]), 0xFFFF << shift)
    if name[1:3] == "xt" and name[0] in "su":
        return assign(target, _shifted([texts[1], name]))
    if name in ("cset", "csetm"):
        true = constant(1 if name == "cset" else -1).get
        return assign(target, chosen(condition(texts[1]), true, constant(0).get))
    if name in _SELECTIONS:
        other = mapped(_SELECTIONS[name], _operand(texts[2]).get)
        return assign(target, chosen(condition(texts[3]), _operand(texts[1]).get, other))
    return None


def _compute(name: str, texts: list[str]) -> Step | None:
    target = _operand(texts[0])
    if name in ("ccmp", "ccmn"):
        compare = _set_flags(_COMPARISONS[name], target, _operand(texts[1]).get)
        return _conditional(condition(texts[3]), compare, _immediate(texts[2]))
    if name in _COMPARISONS:
        return _set_flags(_COMPARISONS[name], target, _shifted(texts[1:]))
    if len(texts) < 3 or target.size > 8:
        return None
    left, plain = _operand(texts[1]), name.removesuffix("s")
    if plain in _ARITHMETIC:
        right = _shifted(texts[2:])
        first = _under_mask(left.get, right) if name == "and" else left.get
        result = assign(target, combined(_ARITHMETIC[plain], first, right))
        return result if name == plain else in_order(_set_flags(plain, left, right), result)
    if name == "asr":
        return assign(
            target, combined(_ARITHMETIC["lsr"], sign_extended(left), _shifted(texts[2:]))
        )
    if name in ("madd", "msub"):
        product = combined(operator.mul, left.get, _operand(texts[2]).get)
        return assign(target, combined(_ARITHMETIC[name[1:]], _operand(texts[3]).get, product))
    if name in ("ubfx", "bfxil", "ubfiz", "sbfiz", "bfi"):
        return _bit_field(name, target, left.get, _immediate(texts[2]), _immediate(texts[3]))
    return None


def _other(name: str, texts: list[str]) -> Step:
    if name.startswith(("st", "prf")):
        return nothing
    if name.startswith(("fcmp", "fccmp")):
        return forget_flags
    forget = assign(_operand(texts[0]), _UNKNOWN)
    return in_order(forget, forget_flags) if name in ("negs", "adcs", "sbcs") else forget


def _bit_field(name: str, target: Operand, source: Getter, low: int, width: int) -> Step:
    bits = (1 << width) - 1
    if name in ("ubfx", "bfxil"):
        field = mapped(lambda value: value >> low & bits, source)
        return assign(target, field) if name == "ubfx" else _insert(target, field, bits)
    field = mapped(lambda value: (value & bits) << low, source)
    return _insert(target, field, bits << low) if name == "bfi" else assign(target, field)


def _insert(target: Operand, field: Getter, bits: int) -> Step:
    # As with `clears_bit_field`, what surrounds a field is padding if it is unknown.
    return assign(target, combined(operator.or_, lambda s: (target.get(s) or 0) & ~bits, field))


def _under_mask(source: Getter, mask_of: Getter) -> Getter:
    def get(state: State) -> Value:
        value, bits = source(state), mask_of(state)
        return 0 if value is None and bits is not None and clears_bit_field(bits) else value

    return get


def _set_flags(name: str, left: Operand, right: Getter) -> Step:
    def step(state: State) -> None:
        first, second = left.get(state), right(state)
        if first is None or second is None:
            state.flags = None
        else:
            flags = flags_of(_ARITHMETIC[name], first, second & mask(left.size), left.size)
            if flags and name != "sub":
                flags = Flags(flags.zero, flags.negative, not flags.below, flags.overflow)
            state.flags = flags

    return step


def _conditional(test: Condition, compare: Step, nzcv: int) -> Step:
    otherwise = Flags(bool(nzcv & 4), bool(nzcv & 8), not nzcv & 2, bool(nzcv & 1))

    def step(state: State) -> None:
        if holds := test(state):
            compare(state)
        else:
            state.flags = None if holds is None else otherwise

    return step


def _load_or_store(access: re.Match[str], text: str) -> Step:
    direction, _, extends_sign, width = access.groups()
    registers, bracket, place = text.partition(", [")
    if not bracket:  # a literal at a fixed address
        registers, _, place = text.partition(", ")
    inside, _, after = place.partition("]")
    base, *offset = inside.split(", ")
    address = _operand(base).get
    if offset:
        address = combined(lambda a, b: a + b & ADDRESS_MASK, address, _shifted(offset))
    # A load may overwrite its own base, so the address is kept aside.
    kept = register("address", 8)
    steps = [assign(kept, address)]
    for index, each in enumerate(map(_operand, registers.split(", "))):
        size = _SIZES[width] if width else each.size
        cell = in_memory(mapped(functools.partial(operator.add, index * size), kept.get), size)
        loaded = sign_extended(cell) if extends_sign else cell.get
        steps.append(assign(each, loaded) if direction == "ld" else assign(cell, each.get))
    if after:
        distance = constant(0) if after == "!" else _operand(after.removeprefix(", "))
        steps.append(assign(_operand(base), combined(operator.add, kept.get, distance.get)))
    return in_order(*steps)


def _shifted(texts: list[str]) -> Getter:
    """An operand with its optional shift or extension, as in `w1, sxtw #3`."""
    source = _operand(texts[0])
    if len(texts) == 1:
        return source.get
    how, _, amount = texts[1].partition(" ")
    count = _immediate(amount)
    if how in ("lsl", "lsr"):
        return mapped(lambda value: _ARITHMETIC[how](value, count), source.get)
    if how == "asr":
        return mapped(lambda value: value >> count, sign_extended(source))
    if how.startswith("sxt"):
        return mapped(lambda value: signed(value, _SIZES[how[3]]) << count, source.get)
    if how.startswith("uxt"):
        return mapped(lambda value: (value & mask(_SIZES[how[3]])) << count, source.get)
    return _UNKNOWN


@functools.lru_cache(maxsize=1 << 12)
def _operand(text: str) -> Operand:
    if text in ("xzr", "wzr"):
        return constant(0, _SIZES[text[0]])
    if text == "sp":
        return register("sp", 8)
    match = _REGISTER.fullmatch(_ALIASES.get(text, text))
    if match is None:
        return constant(number(text.removeprefix("#")))
    kind, index, vector, is_whole = match.groups()
    if vector:
        return register(f"v{vector}", 16 if is_whole else 8)
    return register(f"{'x' if kind in 'xw' else 'v'}{index}", _SIZES[kind])


def _immediate(text: str) -> int:
    return number(text.removeprefix("#")) or 0


def _word(code: bytes, offset: int) -> int:
    return int.from_bytes(code[offset : offset + 4], "little") if offset >= 0 else 0


def _find_calls(base: int, code: bytes) -> tuple[list[int], list[int]]:
    offsets = [4 * match.start() for match in _BRANCH.finditer(code[3::4])]
    targets = [base + at + (signed(_word(code, at) << 6, 4) >> 4) for at in offsets]
    return [base + at + 4 for at in offsets], targets


def _page(base: int, code: bytes, offset: int, register_number: int) -> int | None:
    """The address that the instruction at `offset` puts in the register, if it is `adrp`."""
    word = _word(code, offset)
    if word & 0x9F00_001F != 0x9000_0000 | register_number:
        return None
    pages = signed(((word >> 5 & 0x7FFFF) << 2 | word >> 29 & 3) << 11, 4) >> 11
    return (base + offset & ~0xFFF) + (pages << 12)


def _loaded_offset(word: int) -> int | None:
    """The offset of an `ldr xN, [xM, #offset]`."""
    return (word >> 10 & 0xFFF) * 8 if word >> 22 == 0x3E5 else None


def _find_stubs(base: int, code: bytes) -> Iterator[tuple[int, int]]:
    for match in _BRANCH_TO_REGISTER.finditer(code):
        # Apple's linker turns `adrp; ldr` into `nop; ldr x16, SLOT` where the slot is near.
        load = _word(code, match.start() - 4)
        if load & 0xFF00_001F == _LOAD_LITERAL_X16:
            here = base + match.start() - 4
            yield here - 4, here + (signed(load >> 5 << 13, 4) >> 11)
        for start in (match.start() - 8, match.start() - 12, match.start() - 16):
            page, offset = _page(base, code, start, 16), _loaded_offset(_word(code, start + 4))
            if page is not None and offset is not None:
                yield base + start, page + offset
                if _word(code, start - 4) == _BTI:
                    yield base + start - 4, page + offset
                break


def _find_slot_uses(base: int, code: bytes, slots: set[int]) -> Iterator[tuple[int, int]]:
    """Loads from a slot's place in its page, by a register that was given that page before."""
    given: dict[tuple[int, int], int] = {}  # where each register last got each page
    for match in _LOAD_OR_PAGE.finditer(code[3::4]):
        offset = 4 * match.start()
        word = _word(code, offset)
        if (page := _page(base, code, offset, word & 31)) is not None:
            given[word & 31, page] = offset
            continue
        place, pointer = _loaded_offset(word), word >> 5 & 31
        reach = _LONG_REACH_BYTES if pointer in _KEPT_ACROSS_CALLS else _SHORT_REACH_BYTES
        for slot in slots:
            if (
                slot & 0xFFF == place
                and offset - given.get((pointer, slot - place), -reach) < reach
            ):
                yield base + offset + 4, slot


def _stack_routine(image: Image, call: int, after: int) -> Step | None:
    if _word(image.read(after, 4), 0) == _AFTER_STACK_PROBE:
        return nothing
    for target in _find_calls(call, image.read(call, 4))[1]:
        if distance := _COOKIE_ROUTINES.get(_word(image.read(target, 16), 12)):
            return advance(_operand("sp"), distance)
    return None


_X = tuple(f"x{index}" for index in range(30))
_STANDARD = Convention(_X[:8], "x0", "sp", _X)

ARCHITECTURE = Architecture(
    capstone_mode=(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM),
    conventions={
        "linux": _STANDARD,
        "macos": replace(_STANDARD, variadic_on_stack=True),
        "windows": _STANDARD,
    },
    lift=lambda mnemonic, operands, next_address: _lift(mnemonic, operands),
    equality=_equality,
    find_calls=_find_calls,
    find_stubs=_find_stubs,
    find_slot_uses=_find_slot_uses,
    stack_routine=_stack_routine,
)
