"""Explicit SIMD for Numba.

Numba cannot keep a tile of sums in registers, and leaves exponentials and arg-max scalar. A function
under `@vectorised` runs once, at compile time: its arguments are `Value`s and `Memory`s whose operators
write LLVM vector instructions. A Python `for` therefore unrolls, while `code.loop` is a loop at run time.
LLVM maps the vectors to whatever the processor has.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

INDEX, FLOAT32, FLOAT64 = ir.IntType(64), ir.FloatType(), ir.DoubleType()


def _element(kind: Any) -> Any:
    return kind.element if isinstance(kind, ir.VectorType) else kind


def bit_width(kind: Any) -> int:
    element = _element(kind)
    return int(element.width) if isinstance(element, ir.IntType) else 32 if element == FLOAT32 else 64


class Value:
    """A number, or a vector of numbers. Python numbers and scalars mix with vectors as in NumPy."""

    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder, self.raw = builder, raw
        self.element = _element(raw.type)
        self.lanes: int = raw.type.count if isinstance(raw.type, ir.VectorType) else 0
        self.is_integer = isinstance(self.element, ir.IntType)

    def _new(self, raw: Any) -> "Value":
        return Value(self.builder, raw)

    def _shaped(self, element: Any) -> Any:
        return ir.VectorType(element, self.lanes) if self.lanes else element

    def like(self, other: "Value | float") -> "Value":
        """`other`, in this value's type and shape."""
        if not isinstance(other, Value):
            other = self._new(ir.Constant(self.element, other if self.is_integer else float(other)))
        other = other.to(self.element)
        return other.spread(self.lanes) if self.lanes and not other.lanes else other

    def spread(self, lanes: int) -> "Value":
        empty = ir.Constant(ir.VectorType(self.element, lanes), ir.Undefined)
        first = self.builder.insert_element(empty, self.raw, ir.IntType(32)(0))
        return self._new(first).shuffled([0] * lanes)

    def shuffled(self, order: list[int], other: "Value | None" = None) -> "Value":
        """The lanes of `other` are numbered after this value's own."""
        mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
        return self._new(self.builder.shuffle_vector(self.raw, (other or self).raw, mask))

    def interleaved(self, other: "Value") -> tuple["Value", "Value"]:
        """The lanes of both in turn, as two vectors."""
        order = [lane + side * self.lanes for lane in range(self.lanes) for side in range(2)]
        return self.shuffled(order[: self.lanes], other), self.shuffled(order[self.lanes :], other)

    def to(self, element: Any) -> "Value":
        """Convert between widths of float, or between widths of integer."""
        if element == self.element:
            return self
        grow, cut = ("sext", "trunc") if self.is_integer else ("fpext", "fptrunc")
        convert = getattr(self.builder, grow if bit_width(element) > bit_width(self.element) else cut)
        return self._new(convert(self.raw, self._shaped(element)))

    def reinterpreted(self, element: Any) -> "Value":
        return self._new(self.builder.bitcast(self.raw, self._shaped(element)))

    def _apply(self, on_integers: str, on_floats: str, other: "Value | float") -> "Value":
        operation = getattr(self.builder, on_integers if self.is_integer else on_floats)
        return self._new(operation(self.raw, self.like(other).raw))

    def _compare(self, relation: str, other: "Value | float") -> "Value":
        compare = self.builder.icmp_signed if self.is_integer else self.builder.fcmp_ordered
        return self._new(compare(relation, self.raw, self.like(other).raw))

    def _call(self, name: str, *others: "Value | float") -> "Value":
        suffix = (f"v{self.lanes}" if self.lanes else "") + self.element.intrinsic_name
        arguments = [self.raw, *(self.like(other).raw for other in others)]
        signature = ir.FunctionType(self.raw.type, [self.raw.type] * len(arguments))
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}.{suffix}")
        return self._new(self.builder.call(function, arguments))

    def __add__(self, other: "Value | float") -> "Value":
        return self._apply("add", "fadd", other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self._apply("sub", "fsub", other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self._apply("mul", "fmul", other)

    def __truediv__(self, other: "Value | float") -> "Value":
        return self._apply("sdiv", "fdiv", other)

    def __lshift__(self, bits: int) -> "Value":
        return self._apply("shl", "", bits)

    def __rshift__(self, bits: "Value | int") -> "Value":
        return self._apply("lshr", "", bits)

    def __gt__(self, other: "Value | float") -> "Value":
        return self._compare(">", other)

    def __ge__(self, other: "Value | float") -> "Value":
        return self._compare(">=", other)

    def __lt__(self, other: "Value | float") -> "Value":
        return self._compare("<", other)

    def equals(self, other: "Value | float") -> "Value":
        return self._compare("==", other)

    def __abs__(self) -> "Value":
        return self._call("fabs")

    def times_plus(self, factor: "Value | float", term: "Value | float") -> "Value":
        return self._call("fmuladd", factor, term)

    def pair_products_plus(self, other: "Value", term: "Value") -> "Value":
        """Read each lane of both as two 16-bit integers, and add the two products to `term`."""
        halves = ir.VectorType(ir.IntType(16), 2 * self.lanes)
        own, others = (self._new(self.builder.bitcast(one.raw, halves)).to(self.element) for one in (self, other))
        products = own * others
        return products.shuffled([*range(0, halves.count, 2)]) + products.shuffled([*range(1, halves.count, 2)]) + term

    def as_float(self, element: Any) -> "Value":
        return self._new(self.builder.sitofp(self.raw, self._shaped(element)))

    def square_root(self) -> "Value":
        return self._call("sqrt")

    def differing_bits(self, other: "Value") -> "Value":
        """In how many bits two integers differ."""
        return self._apply("xor", "", other)._call("ctpop")

    def whole_part(self) -> "Value":
        """A scalar as an integer."""
        return self._new(self.builder.fptosi(self.raw, INDEX))

    def with_sign_of(self, other: "Value") -> "Value":
        return self._call("copysign", other)

    def choose(self, if_true: "Value", if_false: "Value | float") -> "Value":
        return self._new(self.builder.select(self.raw, if_true.raw, if_true.like(if_false).raw))

    def at_least(self, other: "Value | float") -> "Value":
        """The larger of the two; `other` where this value is NaN."""
        return (self > other).choose(self, other)

    def at_most(self, other: "Value | float") -> "Value":
        return (self < other).choose(self, other)

    def folded(self, combine: Callable[["Value", "Value"], "Value"]) -> "Value":
        """Combine all lanes into one scalar."""
        value = self
        while value.lanes > 1:
            half = value.lanes // 2
            value = combine(value.shuffled([*range(half)]), value.shuffled([*range(half, 2 * half)]))
        return value.lane(0)

    def lane(self, index: int) -> "Value":
        return self._new(self.builder.extract_element(self.raw, ir.IntType(32)(index)))


class Memory:
    """A C-contiguous array, addressed flat and without bounds checks."""

    def __init__(self, builder: Any, data: Any, element: Any, shape: list[Value]) -> None:
        self.builder, self.data, self.element, self.shape = builder, data, element, shape

    def _address(self, index: Value | int, kind: Any) -> Any:
        offset = index.to(INDEX).raw if isinstance(index, Value) else INDEX(index)
        return self.builder.bitcast(self.builder.gep(self.data, [offset], inbounds=True), kind.as_pointer())

    def after(self, index: Value | int) -> "Memory":
        return Memory(self.builder, self._address(index, self.element), self.element, [])

    def row(self, index: Value) -> "Memory":
        """A vector is its own row 0."""
        return self.after(index.to(INDEX) * self.shape[-1 if len(self.shape) == 1 else 1])

    def prefetch(self, index: Value) -> None:
        """Ask for an element's cache line. The index may lie past the end."""
        address = self.builder.bitcast(self.builder.gep(self.data, [index.raw]), cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(self.builder.module, signature, "llvm.prefetch.p0")
        self.builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read data into every cache

    def load(self, index: Value | int, lanes: int = 0) -> Value:
        kind = ir.VectorType(self.element, lanes) if lanes else self.element
        return Value(self.builder, self.builder.load(self._address(index, kind), align=bit_width(kind) // 8))

    __getitem__ = load

    def __setitem__(self, index: Value | int, value: Value) -> None:
        raw = value.to(self.element).raw
        self.builder.store(raw, self._address(index, raw.type), align=bit_width(raw.type) // 8)


class Register:
    """A value that changes inside a run-time loop."""

    def __init__(self, initial: Value) -> None:
        self._builder = initial.builder
        self._slot = cgutils.alloca_once(self._builder, initial.raw.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(self._builder, self._builder.load(self._slot))

    @value.setter
    def value(self, value: Value) -> None:
        self._builder.store(value.raw, self._slot)


class Code:
    """The function being written, and the facts about the processor that shape it."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.builder = builder
        features = context.codegen().magic_tuple()[2]
        self.vector_bits = 512 if "+avx512f" in features else 256 if "+avx" in features else 128

    def lanes(self, element: Any) -> int:
        return self.vector_bits // bit_width(element)

    def constant(self, element: Any, number: float, lanes: int = 0) -> Value:
        scalar = Value(self.builder, ir.Constant(element, number))
        return scalar.spread(lanes) if lanes else scalar

    def lane_numbers(self, element: Any) -> Value:
        """0, 1, 2 ... as integers that fit the lanes of a vector of `element`."""
        lanes = self.lanes(element)
        kind = ir.VectorType(ir.IntType(bit_width(element)), lanes)
        return Value(self.builder, ir.Constant(kind, [*range(lanes)]))

    @contextmanager
    def loop(
        self, start: Value | int, stop: Value | int, step: Value | int = 1, widen: bool = False
    ) -> Iterator[Value]:
        """LLVM may unroll and vectorise it only with `widen`: on vector code that is slow to compile, and no gain."""
        limits = (self.constant(INDEX, 0).like(limit).raw for limit in (start, stop, step))
        with cgutils.for_range_slice(self.builder, *limits) as (index, _):
            yield Value(self.builder, index)
            last_block = self.builder.basic_block
        if not widen:
            module = self.builder.module
            # A loop's metadata must list itself first, and the module shares nodes of equal content.
            node = module.add_metadata([str(len(module.metadata))])
            node.operands = (node, module.add_metadata(["llvm.loop.disable_nonforced"]))
            last_block.terminator.set_metadata("llvm.loop", node)

    @contextmanager
    def repeat(self) -> Iterator[Callable[[Value], None]]:
        """A loop without end. It yields a function that leaves the loop unless its condition holds."""
        body, after = self.builder.append_basic_block(), self.builder.append_basic_block()

        def leave_unless(condition: Value) -> None:
            rest = self.builder.append_basic_block()
            self.builder.cbranch(condition.raw, rest, after)
            self.builder.position_at_end(rest)

        self.builder.branch(body)
        self.builder.position_at_end(body)
        yield leave_unless
        self.builder.branch(body)
        self.builder.position_at_end(after)

    def when(self, condition: Value) -> Any:
        """A context whose code runs only if the condition holds."""
        return self.builder.if_then(condition.raw)

    def cases(self, number: Value, choices: tuple[Any, ...]) -> Iterator[Any]:
        """Yield each distinct choice inside a branch that runs if `number` is one of its places."""
        for choice in dict.fromkeys(choices):
            places = sum(1 << place for place, other in enumerate(choices) if other is choice)
            bits = number.like(places) >> number
            with self.when(bits > bits / 2 * 2):
                yield choice


def vectorised(returns: Any = types.void) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make `body(code, *arguments)` callable from compiled code as `body(*arguments)`."""

    def decorate(body: Callable[..., Any]) -> Callable[..., Any]:
        def write(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            arguments: list[Value | Memory] = []
            for kind, raw in zip(signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True):
                if isinstance(kind, types.Array):
                    array = context.make_array(kind)(context, builder, raw)
                    shape = [Value(builder, size) for size in cgutils.unpack_tuple(builder, array.shape)]
                    arguments.append(Memory(builder, array.data, context.get_data_type(kind.dtype), shape))
                else:
                    arguments.append(Value(builder, raw))
            result = body(Code(context, builder), *arguments)
            if isinstance(result, tuple):
                return context.make_tuple(builder, returns, [part.raw for part in result])
            return context.get_dummy_value() if result is None else result.raw

        def declare(_: Any, *kinds: Any) -> Any:
            if any(isinstance(kind, types.Array) and kind.layout != "C" for kind in kinds):
                return None
            return returns(types.StarArgTuple.from_types([types.unliteral(kind) for kind in kinds])), write

        declare.__name__ = body.__name__
        return intrinsic(declare)

    return decorate


@vectorised(types.int64)
def next_ticket(code: Code, counter: Memory) -> Value:
    """Add one to a counter that threads share, and return what it was."""
    return Value(code.builder, code.builder.atomic_rmw("add", counter.data, INDEX(1), "monotonic"))


@vectorised(types.int64)
def alignment_gap(code: Code, buffer: Memory) -> Value:
    """The number of elements before the buffer's first cache-line boundary."""
    address = code.builder.ptrtoint(buffer.data, INDEX)
    gap = Value(code.builder, code.builder.and_(code.builder.neg(address), INDEX(63)))
    return gap / (bit_width(buffer.element) // 8)
