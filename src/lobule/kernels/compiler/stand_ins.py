"""What takes the place of the functions that a kernel calls, so that none is compiled apart."""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba.core import cgutils, compiler, ir, types
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from lobule.kernels.compiler import arrays
from lobule.kernels.compiling import OPTIONS


def _extreme(beats: Callable[[Any, Any], Any]) -> Any:
    """Return Python's `max` or `min` of numbers: the first, unless a later one `beats` it."""

    @intrinsic
    def pick(typing: Any, *numbers: Any) -> Any:
        kind = typing.unify_types(*map(types.unliteral, numbers))

        def emit(context: Any, builder: Any, _: Any, packed: Any) -> Any:
            compare = context.get_function(beats, types.boolean(kind, kind))
            best, *others = cgutils.unpack_tuple(builder, packed[0])
            for other in others:
                best = builder.select(compare(builder, (other, best)), other, best)
            return best

        return kind(types.StarArgTuple.from_types([kind] * len(numbers))), emit

    return pick


def _allocator(*, zeroed: bool) -> Any:
    @intrinsic
    def allocate(_: Any, shape: Any, dtype: Any = None) -> Any:
        several = isinstance(shape, types.BaseTuple)
        element = types.float64 if types.unliteral(dtype) in (None, types.none) else dtype.dtype
        kind = types.Array(element, len(shape) if several else 1, "C")

        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            lengths = cgutils.unpack_tuple(builder, args[0]) if several else args[:1]
            return arrays.allocate(context, builder, kind, lengths, zeroed=zeroed)

        whole = types.UniTuple(types.intp, kind.ndim) if several else types.intp
        return kind(whole, dtype or types.none), emit

    return allocate


@intrinsic
def _whole(_: Any, number: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: args[0]


_BUILT_IN = {
    int: _whole,
    max: _extreme(operator.gt),
    min: _extreme(operator.lt),
    np.empty: _allocator(zeroed=False),
    np.zeros: _allocator(zeroed=True),
}


@cache
def _linked(function: Callable[..., Any], pipeline: Any, fastmath: frozenset[str]) -> Any:
    """Return a stand-in that translates `function`, and links it into the kernel that calls it.

    As in Numba, a function with no `fastmath` of its own has its caller's.
    """

    @cache
    def translated(args: tuple[Any, ...]) -> Any:
        flags: Any = compiler.Flags()
        options = {"nopython": True, "fastmath": set(fastmath)} | OPTIONS[function]
        cpu_target.options.parse_as_flags(flags, options)
        flags.no_compile = flags.no_cpython_wrapper = True
        contexts = cpu_target.typing_context, cpu_target.target_context
        return pipeline(*contexts, None, args, None, flags, {}).compile_extra(function)

    @intrinsic
    def call(_: Any, *args: Any) -> Any:
        callee = translated(tuple(map(types.unliteral, args)))

        def emit(context: Any, builder: Any, _: Any, packed: Any) -> Any:
            context.add_linking_libs([callee.library])
            given = cgutils.unpack_tuple(builder, packed[0])
            return context.call_internal(builder, callee.fndesc, callee.signature, given)

        packed = types.StarArgTuple.from_types(callee.signature.args)
        return callee.signature.return_type(packed), emit

    return call


@register_pass(mutates_CFG=False, analysis_only=False)
class Substitution(FunctionPass):
    """Put the stand-ins in the place of the built-ins, and of lobule's own functions."""

    _name = "lobule_substitution"

    def __init__(self) -> None:  # which Numba declares abstract
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        blocks, fastmath = state.func_ir.blocks, frozenset(state.flags.fastmath.flags)
        named: dict[str, Any] = {}
        pipeline: Any = type(state.pipeline)
        for line in (line for block in blocks.values() for line in block.find_insts(ir.Assign)):
            value = line.value
            if isinstance(value, ir.Global):
                found = named[line.target.name] = getattr(value.value, "py_func", value.value)
            elif getattr(value, "op", "") == "getattr" and named.get(value.value.name) is np:
                found = getattr(np, value.attr)
            else:
                continue
            if callable(found) and (found in _BUILT_IN or found in OPTIONS):
                stand_in = _BUILT_IN.get(found) or _linked(found, pipeline, fastmath)
                line.value = ir.Global(found.__name__, stand_in, line.loc)
        state.func_ir._definitions = build_definitions(blocks)
        state.typingctx.refresh()  # to learn of new stand-ins
        return True
