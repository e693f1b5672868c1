"""Numba's translation into LLVM's language, with fewer instructions for the commonest steps.

The time that every later stage takes follows their number. What is not covered here is left to
Numba.
"""

import operator
from typing import Any

from numba.core import cgutils, ir, lowering, typed_passes, types
from numba.core.compiler_machinery import register_pass
from numba.np.arrayobj import load_item, store_item

from lobule.kernels.compiler import arrays

_MAKING = {"call", "binop", "inplace_binop", "unary", "build_list"}


class _Lower(lowering.Lower):
    def init(self) -> None:
        super().init()
        self.context.enable_nrt = self._owns_memory()  # the context is this function's own copy

    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        if not (found := self._locate(value, index)):
            return super().lower_getitem(resty, expr, value, index, signature)
        (data, shape), kind, context = found, signature.return_type, self.context
        if shape:
            part = arrays.view(context, self.builder, kind, self.loadvar(value.name), data, shape)
        else:
            part = load_item(context, self.builder, self.typeof(value.name), data)
        return context.cast(self.builder, part, kind, resty)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> None:
        if (found := self._locate(target, index)) and not found[1]:
            kind = self.typeof(target.name)
            item = self._cast_var(value, kind.dtype)
            store_item(self.context, self.builder, kind, item, found[0])
        else:
            super().lower_setitem(target, index, value, signature)

    def lower_call(self, resty: Any, expr: Any) -> Any:
        if not self._ravels(expr):
            return super().lower_call(resty, expr)
        context, builder, array = self.context, self.builder, self.loadvar(expr.func.name)
        model = context.data_model_manager[self.typeof(expr.func.name).this]
        data, size = (model.get(builder, array, name) for name in ("data", "nitems"))
        kind = self.fndesc.calltypes[expr].return_type
        flat = arrays.view(context, builder, kind, array, data, [size])
        return context.cast(builder, flat, kind, resty)

    def lower_binop(self, resty: Any, expr: Any, op: Any) -> Any:
        """Use the signature that typing found, rather than search for it again."""
        context, signature = self.context, self.fndesc.calltypes[expr]
        numbers = all(isinstance(each, types.Number) for each in signature.args)
        if not numbers or op is operator.pow:
            return super().lower_binop(resty, expr, op)
        operands = tuple(map(self._cast_var, (expr.lhs, expr.rhs), signature.args))
        result = context.get_function(op, signature)(self.builder, operands)
        return context.cast(self.builder, result, signature.return_type, resty)

    def _locate(self, target: Any, index: Any) -> tuple[Any, list[Any]] | None:
        """Return `arrays.locate` for whole numbers in a C array, and None for other indexing."""
        array, kind = self.typeof(target.name), self.typeof(index.name)
        several = isinstance(kind, types.BaseTuple)
        kinds = list(kind) if several else [kind]
        whole = kinds and all(isinstance(each, types.Integer) for each in kinds)
        if not (whole and arrays.is_plain(array)) or self.context.enable_boundscheck:
            return None
        given = self.loadvar(index.name)
        values = cgutils.unpack_tuple(self.builder, given) if several else [given]
        places = list(zip(values, kinds, strict=True))
        return arrays.locate(self.context, self.builder, array, self.loadvar(target.name), places)

    def _ravels(self, expr: Any) -> bool:
        callee: Any = self.typeof(expr.func.name) if expr.op == "call" else None
        return getattr(callee, "typing_key", None) == "array.ravel" and arrays.is_plain(callee.this)

    def _owns_memory(self) -> bool:
        """Whether the function makes or returns an array. If not, it need count no references."""
        return self._is_counted(self.fndesc.restype) or any(
            isinstance(line.value, ir.Expr)
            and line.value.op in _MAKING
            and self._is_counted(self.typeof(line.target.name))
            and not self._ravels(line.value)
            for block in self.blocks.values()
            for line in block.find_insts(ir.Assign)
        )

    def _is_counted(self, kind: Any) -> bool:
        return bool(self.context.data_model_manager[kind].contains_nrt_meminfo())


@register_pass(mutates_CFG=True, analysis_only=False)
class Lowering(typed_passes.NativeLowering):
    _name = "lobule_lowering"
    lowering_class = _Lower
