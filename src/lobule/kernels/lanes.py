"""Lanes: sixteen floats in a row, on which the processor works at once.

Numba does that by itself only for long, plain loops, and is slow to compile them. In a kernel,
`load` gives lanes and `store` puts them back. Both reach `WIDTH` values on from their place, so an
array needs that much room. Lanes do arithmetic with each other and with numbers, in float32 unless
one of the two is float64.

Numba's cache misses edits to this file: delete the kept code after one.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16

intrinsic: Any = extending.intrinsic  # whose callers leave out the first parameter

_FIRST = ir.IntType(32)(0)


class _Lanes(types.Type):
    def __init__(self, element: ir.Type) -> None:
        super().__init__(f"lanes({element})")
        self.vector = ir.VectorType(element, WIDTH)


_SINGLE, _DOUBLE = _Lanes(ir.FloatType()), _Lanes(ir.DoubleType())
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _widest(*kinds: Any) -> _Lanes:
    return _DOUBLE if _DOUBLE in kinds or types.float64 in kinds else _SINGLE


def _repeated(builder: Any, vector: Any) -> Any:
    """Return the first lane in every lane."""
    return builder.shuffle_vector(vector, vector, ir.VectorType(_FIRST.type, WIDTH)(None))


def _on_vectors(build: Callable[..., Any]) -> Any:
    """Give Numba `build(builder, *vectors)`. A number stands for lanes that all hold it."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wanted = _widest(*signature.args)

        def vector(value: Any, kind: Any) -> Any:
            if isinstance(kind, _Lanes):
                return builder.fpext(value, wanted.vector)
            element = types.float64 if wanted == _DOUBLE else types.float32
            value = context.cast(builder, value, kind, element)
            return _repeated(builder, builder.insert_element(wanted.vector(None), value, _FIRST))

        return build(builder, *map(vector, arguments, signature.args))

    return lower


def _define(operation: Callable[..., Any], instruction: Callable[..., Any]) -> None:
    def result(a: Any, b: Any) -> _Lanes | None:
        return _widest(a, b) if _Lanes in (type(a), type(b)) else None

    type_callable(operation)(lambda _: result)
    for kinds in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
        lower_builtin(operation, *kinds)(_on_vectors(instruction))


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _SINGLE.vector.as_pointer())


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """Return the lanes that begin `at` values into a contiguous float32 array of any shape."""

    def lower(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(_address(context, builder, *call), align=4)

    return _SINGLE(array, types.intp), lower


@intrinsic
def store(_: Any, array: Any, at: Any, values: Any) -> Any:
    """Write lanes where `load` would read them."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rounded = builder.fptrunc(arguments[2], _SINGLE.vector)
        builder.store(rounded, _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, values), lower


@intrinsic
def clip(_: Any, values: Any, low: Any, high: Any) -> Any:
    """Keep lanes between two bounds. NaN becomes the lower one."""

    def build(builder: Any, values: Any, low: Any, high: Any) -> Any:
        values = builder.select(builder.fcmp_ordered(">", values, low), values, low)
        return builder.select(builder.fcmp_ordered("<", values, high), values, high)

    return _widest(values, low, high)(values, low, high), _on_vectors(build)


@intrinsic
def floor(_: Any, values: Any) -> Any:
    def build(builder: Any, values: Any) -> Any:
        kind = ir.FunctionType(values.type, [values.type])
        name = f"llvm.floor.v{WIDTH}{values.type.element.intrinsic_name}"
        return builder.call(get_or_insert_function(builder.module, kind, name), [values])

    return values(values), _on_vectors(build)


@intrinsic
def first(_: Any, values: Any) -> Any:
    """Return the value of the first lane."""
    element = types.float64 if values == _DOUBLE else types.float32
    return element(values), _on_vectors(lambda builder, x: builder.extract_element(x, _FIRST))


@intrinsic
def run_length(_: Any, values: Any) -> Any:
    """Count the lanes that equal the first, up to one that does not."""

    def build(builder: Any, values: Any) -> Any:
        others = builder.fcmp_ordered("!=", values, _repeated(builder, values))
        count = builder.cttz(builder.bitcast(others, ir.IntType(WIDTH)), ir.IntType(1)(0))
        return builder.zext(count, ir.IntType(64))

    return types.int64(values), _on_vectors(build)
