"""LLVM instructions that make, view and index C-contiguous arrays.

Numba's own go through memory and compile helper functions for each dtype and rank. These build the
array's fields in registers, in a quarter of the instructions.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from numba.core import cgutils, types


def is_plain(kind: Any) -> bool:
    """Whether a Numba type is that of a C-contiguous array."""
    return isinstance(kind, types.Array) and kind.layout == "C" and kind.ndim > 0


def allocate(context: Any, builder: Any, kind: Any, shape: Sequence[Any], *, zeroed: bool) -> Any:
    """Return a new array, or raise ValueError if its shape is negative or overflows."""
    size, wrong = _item_size(context, kind), cgutils.false_bit
    for length in shape:
        size, overflows = cgutils.unpack_tuple(builder, builder.smul_with_overflow(size, length), 2)
        wrong = builder.or_(wrong, builder.or_(overflows, cgutils.is_neg_int(builder, length)))
    with builder.if_then(wrong, likely=False):
        context.call_conv.return_user_exc(builder, ValueError, ("No array can have this shape.",))
    alignment = context.get_preferred_array_alignment(kind.dtype)
    memory = context.nrt.meminfo_alloc_aligned(builder, size, alignment)
    data = context.nrt.meminfo_data(builder, memory)
    if zeroed:
        cgutils.memset(builder, data, size, 0)
    data = builder.bitcast(data, context.get_data_type(kind.dtype).as_pointer())
    return _assemble(context, builder, kind, shape, data=data, meminfo=memory)


def view(context: Any, builder: Any, kind: Any, owner: Any, data: Any, shape: Sequence[Any]) -> Any:
    """Return an array that begins at `data`, and counts as a reference to the `owner`."""
    model = context.data_model_manager[kind]
    shared = {name: model.get(builder, owner, name) for name in ("meminfo", "parent")}
    array = _assemble(context, builder, kind, shape, data=data, **shared)
    if context.enable_nrt:
        context.nrt.incref(builder, kind, array)
    return array


def locate(
    context: Any, builder: Any, kind: Any, array: Any, index: Sequence[tuple[Any, Any]]
) -> tuple[Any, list[Any]]:
    """Return the address and the shape of what the leading (value, type) indices select."""
    model = context.data_model_manager[kind]
    field = model.get_field_position("shape")
    shape = [builder.extract_value(array, [field, axis]) for axis in range(kind.ndim)]
    offset = None
    for (value, integer), length in zip(index, shape, strict=False):
        at = context.cast(builder, value, integer, types.intp)
        if integer.signed:
            at = builder.select(cgutils.is_neg_int(builder, at), builder.add(length, at), at)
        offset = at if offset is None else builder.add(builder.mul(offset, length), at)
    rest = shape[len(index) :]
    return builder.gep(model.get(builder, array, "data"), [reduce(builder.mul, rest, offset)]), rest


def _assemble(context: Any, builder: Any, kind: Any, shape: Sequence[Any], **fields: Any) -> Any:
    strides = [_item_size(context, kind)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    fields |= {
        "nitems": reduce(builder.mul, shape),
        "itemsize": strides[-1],
        "shape": cgutils.pack_array(builder, shape),
        "strides": cgutils.pack_array(builder, strides),
    }
    model, array = context.data_model_manager[kind], context.get_constant_null(kind)
    for name, value in fields.items():
        array = model.set(builder, array, value, name)
    return array


def _item_size(context: Any, kind: Any) -> Any:
    size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    return context.get_constant(types.intp, size)
