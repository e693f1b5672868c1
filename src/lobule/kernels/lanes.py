"""Lanes: sixteen floats in a row, on which the processor works at once.

Numba does that by itself only for long, plain loops, and is slow to compile them. In a kernel,
`load` gives lanes and `store` puts them back. Both reach `WIDTH` values on from their place, so an
array needs that much room. The lanes of a float32 array are float32, and those of a float64 or
int32 array are float64. Lanes do arithmetic with each other and with numbers, in float32 unless one
of the two is float64.

Numba's cache misses edits to this file: delete the kept code after one.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16

intrinsic: Any = extending.intrinsic  # whose callers leave out the first parameter

_FIRST = ir.IntType(32)(0)
_PLACES = ir.VectorType(_FIRST.type, WIDTH)


class _Lanes(types.Type):
    def __init__(self, element: ir.Type) -> None:
        super().__init__(f"lanes({element})")
        self.vector = ir.VectorType(element, WIDTH)


_SINGLE, _DOUBLE = _Lanes(ir.FloatType()), _Lanes(ir.DoubleType())
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _widest(*kinds: Any) -> _Lanes:
    return _DOUBLE if _DOUBLE in kinds or types.float64 in kinds else _SINGLE


def _repeated(builder: Any, value: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, WIDTH)(None), value, _FIRST)
    return builder.shuffle_vector(vector, vector, _PLACES(None))


def _element(lanes: _Lanes) -> Any:
    return types.float64 if lanes == _DOUBLE else types.float32


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's functions, whose `name` has a gap for the type of the `result`."""
    kind = ir.FunctionType(result, [each.type for each in arguments])
    name = name.format(f"v{WIDTH}{result.element.intrinsic_name}")
    return builder.call(get_or_insert_function(builder.module, kind, name), arguments)


def _on_vectors(build: Callable[..., Any]) -> Any:
    """Give Numba `build(builder, *vectors)`. A number stands for lanes that all hold it."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wanted = _widest(*signature.args)

        def vector(value: Any, kind: Any) -> Any:
            if isinstance(kind, _Lanes):
                return builder.fpext(value, wanted.vector)
            return _repeated(builder, context.cast(builder, value, kind, _element(wanted)))

        return build(builder, *map(vector, arguments, signature.args))

    return lower


def _define(operation: Callable[..., Any], instruction: Callable[..., Any]) -> None:
    def result(a: Any, b: Any) -> _Lanes | None:
        return _widest(a, b) if _Lanes in (type(a), type(b)) else None

    type_callable(operation)(lambda _: result)
    for kinds in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
        lower_builtin(operation, *kinds)(_on_vectors(instruction))


def _higher(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)


def _lanes_of(array: Any) -> _Lanes:
    return _SINGLE if array.dtype == types.float32 else _DOUBLE


def _locate(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """Return an array, the type of a vector of its values, and the address of the one wanted."""
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    vector = ir.VectorType(context.get_data_type(kind.dtype), WIDTH)
    address = builder.bitcast(builder.gep(array.data, [arguments[1]]), vector.as_pointer())
    return array, vector, address


def _as_floats(builder: Any, values: Any) -> Any:
    whole = isinstance(values.type.element, ir.IntType)
    return builder.sitofp(values, _DOUBLE.vector) if whole else values


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """Return the lanes that begin `at` values into a contiguous array of any shape."""

    def lower(context: Any, builder: Any, *call: Any) -> Any:
        return _as_floats(builder, builder.load(_locate(context, builder, *call)[2], align=4))

    return _lanes_of(array)(array, types.intp), lower


@intrinsic
def load_padded(_: Any, array: Any, at: Any) -> Any:
    """Like `load`, but lanes before the array's start or past its end are 0, and are not read."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, vector, address = _locate(context, builder, signature, arguments)
        start, size = (
            _repeated(builder, builder.trunc(each, _FIRST.type))
            for each in (arguments[1], array.nitems)
        )
        within = builder.icmp_unsigned("<", builder.add(start, _PLACES(list(range(WIDTH)))), size)
        operands = address, _FIRST.type(4), within, vector(None)
        return _as_floats(builder, _call(builder, "llvm.masked.load.{}.p0", vector, *operands))

    return _lanes_of(array)(array, types.intp), lower


@intrinsic
def store(_: Any, array: Any, at: Any, values: Any) -> Any:
    """Write lanes where `load` would read them."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _, vector, address = _locate(context, builder, signature, arguments)
        convert = builder.fptosi if array.dtype == types.int32 else builder.fptrunc
        builder.store(convert(arguments[2], vector), address, align=4)

    return types.void(array, types.intp, values), lower


@intrinsic
def zeros(_: Any) -> Any:
    """Return float64 lanes of 0."""
    return _DOUBLE(), lambda *_: _DOUBLE.vector(None)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _widest(a, b)(a, b), _on_vectors(_higher)


@intrinsic
def clip(_: Any, values: Any, low: Any, high: Any) -> Any:
    """Keep lanes between two bounds. NaN becomes the lower one."""

    def build(builder: Any, values: Any, low: Any, high: Any) -> Any:
        values = _higher(builder, values, low)
        return builder.select(builder.fcmp_ordered("<", values, high), values, high)

    return _widest(values, low, high)(values, low, high), _on_vectors(build)


@intrinsic
def floor(_: Any, values: Any) -> Any:
    return values(values), _on_vectors(lambda b, x: _call(b, "llvm.floor.{}", x.type, x))


@intrinsic
def sqrt(_: Any, values: Any) -> Any:
    return values(values), _on_vectors(lambda b, x: _call(b, "llvm.sqrt.{}", x.type, x))


@intrinsic
def turned(_: Any, values: Any) -> Any:
    """Move each value to the lane before, and the first to the last."""
    order = _PLACES([*range(1, WIDTH), 0])
    return values(values), _on_vectors(lambda builder, x: builder.shuffle_vector(x, x, order))


@intrinsic
def first(_: Any, values: Any) -> Any:
    """Return the value of the first lane."""
    return _element(values)(values), _on_vectors(lambda b, x: b.extract_element(x, _FIRST))


@intrinsic
def total(_: Any, values: Any) -> Any:
    """Return the sum of the lanes, by adding halves: an order that no processor changes."""
    return _element(values)(values), _on_vectors(partial(_fold, ir.IRBuilder.fadd))


@intrinsic
def highest(_: Any, values: Any) -> Any:
    """Return the value of the highest lane."""
    return _element(values)(values), _on_vectors(partial(_fold, _higher))


def _fold(combine: Callable[..., Any], builder: Any, values: Any) -> Any:
    while half := values.type.count // 2:
        places = ir.VectorType(_FIRST.type, half)
        parts = (places(list(range(start, start + half))) for start in (0, half))
        values = combine(builder, *(builder.shuffle_vector(values, values, x) for x in parts))
    return builder.extract_element(values, _FIRST)


@intrinsic
def run_length(_: Any, values: Any) -> Any:
    """Count the lanes that equal the first, up to one that does not."""

    def build(builder: Any, values: Any) -> Any:
        others = builder.fcmp_ordered(
            "!=", values, _repeated(builder, builder.extract_element(values, _FIRST))
        )
        count = builder.cttz(builder.bitcast(others, ir.IntType(WIDTH)), ir.IntType(1)(0))
        return builder.zext(count, ir.IntType(64))

    return types.int64(values), _on_vectors(build)
