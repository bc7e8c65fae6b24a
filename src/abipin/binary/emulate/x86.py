"""x86-64: the instructions that compilers make of Cython's import code.

Any other instruction makes what it writes unknown.
"""

import functools
import operator
import re
from collections.abc import Iterator
from itertools import accumulate, count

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
from abipin.binary.image import Image, numbers

_SIZES = {"byte": 1, "word": 2, "dword": 4, "qword": 8, "xmmword": 16, "ymmword": 32, "zmmword": 64}
_CONDITIONS = {"e": "eq", "ne": "ne", "s": "mi", "ns": "pl", "o": "vs", "no": "vc", "b": "lo"}
_CONDITIONS |= {"ae": "hs", "be": "ls", "a": "hi", "l": "lt", "ge": "ge", "le": "le", "g": "gt"}
_ARITHMETIC: dict[str, Operation] = {
    "add": operator.add,
    "sub": operator.sub,
    "cmp": operator.sub,
    "imul": operator.mul,
    "and": operator.and_,
    "test": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda value, count: value << count % 64,
    "shr": lambda value, count: value >> count % 64,
    "bts": lambda value, bit: value | 1 << bit % 64,
    "btr": lambda value, bit: value & ~(1 << bit % 64),
}
_MOVE = re.compile(r"mov(abs|zx)?|v?mov([au]p[sd]|dq[au]\d*|[dq]|s[sd])")
_VECTOR_XOR = re.compile(r"v?(pxor|xorp[sd])")
_EQUALITY = re.compile(
    r"(test (?P<tested>\w+), (?P=tested)|cmp (?P<compared>\w+), (?P<value>\S+)); (?P<jump>jn?e) "
)

_CALL = re.compile(rb"[\xe8\xe9](?=(...[\x00-\x07\xf8-\xff]))", re.S)
_STUB = re.compile(rb"\xff\x25(?=(....))", re.S)
_AFTER_STACK_PROBE = (b"\x48\x2b\xe0", b"\x48\x29\xc4")  # sub rsp, rax
_BEFORE_COOKIE_CHECK = (b"\x48\x33\xcc", b"\x48\x33\xcd")  # xor rcx, rsp or rbp
_STUB_PREFIXES = (b"", b"\xf2", b"\x48", b"\xf3\x0f\x1e\xfa", b"\xf3\x0f\x1e\xfa\xf2")
_CALL_THROUGH_SLOT = re.compile(rb"\xff[\x15\x25](?=(....))", re.S)
_LOAD_FROM_SLOT = re.compile(rb"\x8b[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](?=(....))", re.S)


def _low_part(name: str, size: int, shift: int = 0) -> Operand:
    """One or two bytes of a register, whose other bytes a write keeps."""

    def put(state: State, value: Value) -> None:
        kept = (state.registers.get(name) or 0) & ~(mask(size) << shift)
        state.registers[name] = None if value is None else kept | (value & mask(size)) << shift

    return Operand(size, mapped(lambda all: all >> shift & mask(size), register(name, 8).get), put)


def _registers() -> Iterator[tuple[str, Operand]]:
    names = [(f"r{x}x", f"e{x}x", f"{x}x", f"{x}l") for x in "abcd"]
    names += [(f"r{x}", f"e{x}", x, f"{x}l") for x in ("si", "di", "bp", "sp")]
    names += [(f"r{n}", f"r{n}d", f"r{n}w", f"r{n}b") for n in range(8, 16)]
    for whole, half, word, byte in names:
        yield from ((whole, register(whole, 8)), (half, register(whole, 4)))
        yield from ((word, _low_part(whole, 2)), (byte, _low_part(whole, 1)))
    yield from ((f"{x}h", _low_part(f"r{x}x", 1, shift=8)) for x in "abcd")
    for prefix, size in (("xmm", 16), ("ymm", 32), ("zmm", 64)):
        yield from ((f"{prefix}{n}", register(f"v{n}", size)) for n in range(32))


_REGISTERS = dict(_registers())
_RSP = _REGISTERS["rsp"]
_UNKNOWN = constant(None).get


def lift(mnemonic: str, operands: str, next_address: int) -> Step | Transfer:
    """What one x86-64 instruction does, in the emulator's terms."""
    if "[rip" in operands:
        before, _, rest = operands.partition("[rip")
        distance, _, after = rest.partition("]")
        address = next_address + int(distance.replace(" ", "") or "0", 0)
        operands = f"{before}[{address & ADDRESS_MASK}]{after}"
    return _lift(mnemonic, operands)


@functools.lru_cache(maxsize=1 << 14)
def _lift(mnemonic: str, text: str) -> Step | Transfer:
    if mnemonic.startswith("rep ") and mnemonic[4:-1] in ("movs", "stos"):
        return _repeated(mnemonic[4:-1], _operand(text.split(", ")[0]).size)
    name, texts = mnemonic.split()[-1], text.split(", ")
    if name == "lea":
        return assign(_operand(texts[0]), _address(texts[-1]))
    if name in ("nop", "endbr64", "vzeroupper"):
        return nothing
    if transfer := _transfer(name, text):
        return transfer
    operands = [_operand(each) for each in texts]
    if len(texts) > 1 and len(set(texts)) == 1 and (name == "xor" or _VECTOR_XOR.fullmatch(name)):
        zero = constant(0)
        clear = assign(operands[0], zero.get)
        return _arithmetic(operator.xor, operands[0], zero, zero) if name == "xor" else clear
    return _move(name, operands) or _compute(name, operands)


def _equality(text: str) -> Equality | None:
    match = _EQUALITY.match(text)
    name = match and (match["tested"] or match["compared"])
    value = number(match["value"] or "0") if match else None
    if not match or name not in _REGISTERS or value is None:
        return None
    return Equality(match["jump"] == "je", _REGISTERS[name], value)


def _transfer(name: str, text: str) -> Transfer | None:
    if name == "call":
        return Transfer("call", _operand(text).get, None, number(text))
    if name == "ret":
        return Transfer("return")
    if name in ("int3", "ud2", "hlt"):
        return Transfer("trap")
    if name.startswith("j"):
        test = None if name == "jmp" else _condition(name[1:])
        return Transfer("jump", _operand(text).get, test, number(text))
    return None


def _move(name: str, operands: list[Operand]) -> Step | None:
    target, source = operands[0], operands[-1]
    if _MOVE.fullmatch(name) and len(operands) == 2:
        return assign(target, source.get)
    if name in ("movsx", "movsxd"):
        return assign(target, sign_extended(source))
    if name == "cdqe":
        return assign(_REGISTERS["rax"], sign_extended(_REGISTERS["eax"]))
    if name.startswith("cmov"):
        return assign(target, chosen(_condition(name[4:]), source.get, target.get))
    if name.startswith("set"):
        return assign(target, _condition(name[3:]))
    if name == "xchg":
        spare = register("spare", 8)
        return in_order(
            assign(spare, target.get), assign(target, source.get), assign(source, spare.get)
        )
    if name == "push":
        return functools.partial(_push, source.get)
    if name == "pop":
        return functools.partial(_pop, target)
    if name == "leave":
        rbp = _REGISTERS["rbp"]
        return in_order(assign(_RSP, rbp.get), functools.partial(_pop, rbp))
    return None


def _push(source: Getter, state: State) -> None:
    value, top = source(state), state.registers.get("rsp")
    top = state.registers["rsp"] = top and top - 8 & ADDRESS_MASK
    state.memory.store(top, 8, value)


def _pop(target: Operand, state: State) -> None:
    top = state.registers.get("rsp")
    state.registers["rsp"] = top and top + 8 & ADDRESS_MASK
    target.set(state, state.memory.load(top, 8))


def _compute(name: str, operands: list[Operand]) -> Step:
    target, size = operands[0], operands[0].size
    if name in _ARITHMETIC and len(operands) > 1:
        result = constant(None, size) if name in ("cmp", "test") else target
        return _arithmetic(_ARITHMETIC[name], result, operands[-2], operands[-1])
    if name in ("inc", "dec"):
        return _arithmetic(operator.add, target, target, constant(1 if name == "inc" else -1))
    if name == "neg":
        return _arithmetic(operator.sub, target, constant(0), target)
    if name == "not":
        return assign(target, mapped(operator.invert, target.get))
    if name == "sar":
        return _arithmetic(lambda a, n: signed(a, size) >> n % 64, target, target, operands[-1])
    if name == "bt":
        return _bit_test(combined(_ARITHMETIC["shr"], target.get, operands[-1].get))
    if name == "div":
        return _divide(target)
    written = [target, *(operands[1:] if name == "xadd" else ())]
    if name in ("mul", "imul", "idiv", "cqo", "cdq"):
        written = [_REGISTERS["rdx"], *([] if name.startswith("c") else [_REGISTERS["rax"]])]
    keeps_flags = max(each.size for each in operands) >= 16 and "comis" not in name
    forget = [assign(each, _UNKNOWN) for each in written]
    return in_order(*forget, nothing if keeps_flags else forget_flags)


def _arithmetic(operation: Operation, target: Operand, left: Operand, right: Operand) -> Step:
    size, bits = target.size, mask(target.size)
    is_stored = target.set is not nothing

    def ignores_left(second: int) -> bool:
        if operation is operator.and_:
            return is_stored and clears_bit_field(second)
        return operation is operator.or_ and second == bits  # a short way to write -1

    def step(state: State) -> None:
        first, second = left.get(state), right.get(state)
        if second is None or (first is None and not ignores_left(second & bits)):
            state.flags = None
            target.set(state, None)
        else:
            state.flags = flags_of(operation, first or 0, second & bits, size)
            if is_stored:
                target.set(state, operation(first or 0, second) & bits)

    return step


def _bit_test(shifted: Getter) -> Step:
    def step(state: State) -> None:
        value = shifted(state)
        state.flags = None if value is None else Flags(False, False, bool(value & 1), False)

    return step


def _divide(divisor: Operand) -> Step:
    low, high = register("rax", divisor.size), register("rdx", divisor.size)

    def step(state: State) -> None:
        dividend, by = low.get(state), divisor.get(state)
        quotient = remainder = state.flags = None
        if dividend is not None and by and high.get(state) == 0:
            quotient, remainder = divmod(dividend, by)
        low.set(state, quotient)
        high.set(state, remainder)

    return step


def _repeated(name: str, unit: int) -> Step:
    rdi, rsi, rcx = (_REGISTERS[each] for each in ("rdi", "rsi", "rcx"))
    length = mapped(lambda times: times * unit, rcx.get)
    moved = [rdi, rsi] if name == "movs" else [rdi]

    def copy(state: State) -> None:
        source = rsi.get(state) if name == "movs" else None
        state.memory.copy(rdi.get(state), source, length(state))

    onward = [assign(each, combined(operator.add, each.get, length)) for each in moved]
    return in_order(copy, *onward, assign(rcx, constant(0).get))


def _condition(suffix: str) -> Condition:
    return condition(_CONDITIONS.get(suffix, ""))


@functools.lru_cache(maxsize=1 << 12)
def _operand(text: str) -> Operand:
    if text in _REGISTERS:
        return _REGISTERS[text]
    if text.endswith("]"):
        return in_memory(_address(text), _SIZES.get(text.split()[0], 16))
    return constant(number(text))


def _address(text: str) -> Getter:
    if ":" in text:  # thread-local
        return _UNKNOWN
    offset, scaled = 0, []
    for term in text[text.find("[") + 1 : -1].replace(" - ", " + -").split(" + "):
        name, _, scale = term.partition("*")
        if (value := number(term)) is None:
            scaled.append((_REGISTERS.get(name, constant(None)).get, number(scale) or 1))
        else:
            offset += value

    if not scaled:
        return constant(offset & ADDRESS_MASK).get

    def address(state: State) -> Value:
        total = offset
        for get, scale in scaled:
            if (value := get(state)) is None:
                return None
            total += value * scale
        return total & ADDRESS_MASK

    return address


def _relative(pattern: re.Pattern[bytes], base: int, code: bytes) -> tuple[list[int], list[int]]:
    """The end of each instruction that matches, and the address that its last four bytes give."""
    # There are tens of thousands in a module, so no line of Python runs for each.
    if not (first := pattern.search(code)):
        return [], []
    parts, opcode = pattern.split(code), len(first[0])
    gaps, distances = parts[:-1:2], parts[1::2]
    sites = list(map(operator.add, accumulate(map(len, gaps)), count(base + opcode + 4, opcode)))
    signed_distances = numbers("i", b"".join(distances), 0, len(distances))
    return sites, list(map(operator.add, sites, signed_distances))


def _find_stubs(base: int, code: bytes) -> Iterator[tuple[int, int]]:
    for site, slot in zip(*_relative(_STUB, base, code), strict=True):
        jump = site - 6
        for prefix in _STUB_PREFIXES:
            if code.endswith(prefix, 0, jump - base):
                yield jump - len(prefix), slot


def _find_slot_uses(base: int, code: bytes, slots: set[int]) -> Iterator[tuple[int, int]]:
    for pattern in (_CALL_THROUGH_SLOT, _LOAD_FROM_SLOT):
        uses = zip(*_relative(pattern, base, code), strict=True)
        yield from (use for use in uses if use[1] in slots)


def _stack_routine(image: Image, call: int, after: int) -> Step | None:
    is_probe = image.read(after, 3) in _AFTER_STACK_PROBE
    return nothing if is_probe or image.read(call - 3, 3) in _BEFORE_COOKIE_CHECK else None


_GENERAL = ("rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", *(f"r{n}" for n in range(8, 16)))
_SYSTEM_V = Convention(("rdi", "rsi", "rdx", "rcx", "r8", "r9"), "rax", "rsp", _GENERAL, 8)
_MICROSOFT = Convention(("rcx", "rdx", "r8", "r9"), "rax", "rsp", _GENERAL, 8, shadow_bytes=32)

ARCHITECTURE = Architecture(
    capstone_mode=(capstone.CS_ARCH_X86, capstone.CS_MODE_64),
    conventions={"linux": _SYSTEM_V, "macos": _SYSTEM_V, "windows": _MICROSOFT},
    lift=lift,
    equality=_equality,
    find_calls=functools.partial(_relative, _CALL),
    find_stubs=_find_stubs,
    find_slot_uses=_find_slot_uses,
    stack_routine=_stack_routine,
)
