"""What is known about memory at one point of a walk through the code."""

from collections.abc import Callable

from abipin.binary.image import Image, Unreadable, c_string

Value = int | None  # None is a value that is not known

# Made-up addresses, far above any library's own.
SOME_OBJECT = 0x3000_0000_0000  # of which all that is known is that it is not NULL
MODULE_STATE = 0x4000_0000_0000
_SYMBOLS = 0x5000_0000_0000
_OBJECTS = 0x6000_0000_0000
STACK_TOP = 0x7000_0000_0000
_STACK_BOTTOM = STACK_TOP - (1 << 30)
_OBJECT_SPACING = 1 << 27
# What code that a walk has skipped left in a register or on the stack. It is still known for what
# it is when cut to 32 bits, and with an offset of up to 1 MiB added.
SKIPPED = 0x5A90_0000_5A90_0000
_NEAR_SKIPPED = (SKIPPED >> 21, (SKIPPED & 0xFFFF_FFFF) >> 21)

MAX_MEMORY_BYTES = 128 << 20  # for one module
_MAX_COPY_BYTES = 1 << 20
_COST_OF_A_STACK_BYTE = 32
_MAX_VARIABLES_BYTES = 1 << 20


def is_skipped(value: Value) -> bool:
    """Whether a value comes from code that the walk has skipped."""
    return value is not None and value >> 21 in _NEAR_SKIPPED


def refuse_skipped(*values: Value) -> None:
    """Raise if one of the values can only be known by a walk from the function's entry."""
    if any(map(is_skipped, values)):
        raise Unreadable("its import code depends on code that was skipped")


class _Stack(dict[int, Value]):
    """Words of four bytes. One never written is 0: compilers build bit fields on top of it."""

    def __init__(self, skipped: range) -> None:
        self._skipped = skipped

    def __missing__(self, word: int) -> int:
        return SKIPPED & 0xFFFF_FFFF if word in self._skipped else 0


class Memory:
    """The library's constants, the stack, and stand-ins for Python objects.

    Writes to the stack can be undone. Of the writes to variables only pointers to stand-ins are
    kept, and for good: Cython sets each such variable once.
    """

    def __init__(self, image: Image, imports: dict[int, str]) -> None:
        self._image = image
        self._slots = {slot: _SYMBOLS + slot for slot in imports}
        self.symbols = {_SYMBOLS + slot: name for slot, name in imports.items()}
        self._variables: dict[int, int] = {}
        self._objects: list[tuple[object, bytes]] = []
        self._stack = _Stack(range(0))
        self._undo: list[tuple[int, Value]] = []
        self._spent = 0
        self._hidden = range(0)
        self._measure_hidden: Callable[[int], int] | None = None

    def allocate(self, meaning: object = None, content: bytes = b"") -> int:
        """Make up an object that stands for `meaning`, and return its address."""
        self._spend(len(content))
        self._objects.append((meaning, content))
        return _OBJECTS + (len(self._objects) - 1) * _OBJECT_SPACING

    def fill(self, address: int, content: bytes) -> None:
        """Give a made-up object its bytes."""
        self._spend(len(content))
        self._objects[(address - _OBJECTS) // _OBJECT_SPACING] = (self.meaning(address), content)

    def hide_from_next_byte(self, measure: Callable[[int], int]) -> None:
        """Make unknown the constants from the next single byte loaded, for `measure(it)` bytes."""
        self._measure_hidden = measure

    def is_object(self, address: Value) -> bool:
        """Whether an address lies in a made-up object."""
        limit = len(self._objects) * _OBJECT_SPACING
        return address is not None and 0 <= address - _OBJECTS < limit

    def meaning(self, address: Value) -> object:
        """What the stand-in that `address` points into stands for."""
        if address is None or not self.is_object(address):
            return None
        return self._objects[(address - _OBJECTS) // _OBJECT_SPACING][0]

    def load(self, address: Value, size: int) -> Value:
        """The value at an address; None if it is not known."""
        if address is None:
            return None
        if _STACK_BOTTOM <= address < STACK_TOP:
            return self._load_stack(address, size)
        if address > STACK_TOP and is_skipped(address):
            return SKIPPED
        if size == 8 and (pointer := self._slots.get(address) or self._variables.get(address)):
            return pointer
        return self._load_constant(address, size)

    def _load_constant(self, address: int, size: int) -> Value:
        data = self.constant(address, size)
        if data is None and size >= 16 and len(self._image.read(address, size)) == size:
            return self._initializer(address, size)
        if data is None and size == 8:
            return self._pointer_to_variables(address)
        if data and size == 1 and self._measure_hidden and not self.is_object(address):
            self._hidden = range(address, address + self._measure_hidden(address))
            self._measure_hidden = None
        return None if data is None or address in self._hidden else int.from_bytes(data, "little")

    def store(self, address: Value, size: int, value: Value) -> None:
        """Write a value, or with None forget what was there."""
        if address is None:
            return
        if _STACK_BOTTOM <= address < STACK_TOP:
            self._store_stack(address, size, value)
        elif value and size == 8 and address < _SYMBOLS and self.is_object(value):
            self._variables[address] = value
        elif self.is_object(value):
            refuse_skipped(address)

    def copy(self, target: Value, source: Value, size: Value) -> None:
        """Copy bytes, as memcpy does, if the target and the size are known."""
        if target is not None and size is not None and size <= _MAX_COPY_BYTES:
            self._spend(size * _COST_OF_A_STACK_BYTE)
            for done in range(0, size, 64):
                step = min(64, size - done)
                self.store(target + done, step, source and self._initializer(source + done, step))

    def constant(self, address: Value, size: Value) -> bytes | None:
        """Bytes that no code can have changed."""
        if address is None or size is None:
            return None
        if self.is_object(address):
            index, offset = divmod(address - _OBJECTS, _OBJECT_SPACING)
            data = self._objects[index][1][offset : offset + size]
        else:
            segment = self._image.segment_at(address)
            data = self._image.read(address, size) if segment and not segment.writable else b""
        return data if len(data) == size else None

    def string(self, address: Value) -> str | None:
        """The C string at an address, if it is known."""
        if address is None:
            return None
        if self.is_object(address):
            index, offset = divmod(address - _OBJECTS, _OBJECT_SPACING)
            return c_string(self._objects[index][1], offset)
        refuse_skipped(address)
        return self._image.string_at(address)

    def mark(self) -> int:
        """A point in the history of writes, for `undo_to`."""
        return len(self._undo)

    def undo_to(self, mark: int) -> None:
        """Take back every write since a `mark`."""
        while len(self._undo) > mark:
            word, value = self._undo.pop()
            self._stack[word] = value

    def reset_stack(self, skipped: range = range(0)) -> None:
        """Empty the stack, but for the addresses that skipped code may have written."""
        self._undo.clear()
        self._stack = _Stack(skipped)

    def _spend(self, size: int) -> None:
        self._spent += size
        if self._spent > MAX_MEMORY_BYTES:
            raise Unreadable(f"its import code is over the limit of {MAX_MEMORY_BYTES >> 20} MiB")

    def _pointer_to_variables(self, address: int) -> Value:
        """Cython 3.0 reaches its state through a variable, which it never changes."""
        pointer = int.from_bytes(self._image.read(address, 8), "little")
        return pointer if 0 < pointer - address < _MAX_VARIABLES_BYTES else None

    def _initializer(self, address: int, size: int) -> Value:
        """MinGW keeps the initial values of local arrays among the variables."""
        data = self._image.read(address, size)
        return int.from_bytes(data, "little") if len(data) == size else self.load(address, size)

    def _load_stack(self, address: int, size: int) -> Value:
        if size == 8 and not address & 3:
            low, high = self._stack[address], self._stack[address + 4]
            return None if low is None or high is None else low | high << 32
        first, value = address & ~3, 0
        for word in range(first, address + size, 4):
            part = self._stack[word]
            if part is None:
                return None
            value |= part << 8 * (word - first)
        return value >> 8 * (address - first) & (1 << 8 * size) - 1

    def _store_stack(self, address: int, size: int, value: Value) -> None:
        if size == 8 and not address & 3:
            stack, high = self._stack, address + 4
            self._undo += (address, stack[address]), (high, stack[high])
            stack[address] = value and value & 0xFFFF_FFFF
            stack[high] = value and value >> 32 & 0xFFFF_FFFF
            return
        first = address & ~3
        mask = (1 << 8 * size) - 1 << 8 * (address - first)
        bits = (value or 0) << 8 * (address - first) & mask
        for word in range(first, address + size, 4):
            old = self._stack[word]
            self._undo.append((word, old))
            new = (old or 0) & ~mask | bits & 0xFFFF_FFFF
            self._stack[word] = None if value is None else new
            mask, bits = mask >> 32, bits >> 32
