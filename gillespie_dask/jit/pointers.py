"""Teaches Numba the pointers to structs and to arrays, with or without checks on their bounds."""

import ctypes
import operator
import typing
from typing import Any

from llvmlite import binding, ir
from numba import from_dtype, types
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)

from gillespie_dask.jit.numba_internals import teach_attributes
from gillespie_dask.jit.structs import CHECKED, STRUCTS, Short, Word, element_of, is_array

_ADDRESS = ir.IntType(8).as_pointer()
_INTEGER = ir.IntType(64)
NUMBA_TYPES: dict[Any, Any] = {
    int: types.int64,
    Short: types.int64,
    Word: types.uint64,
    float: types.float64,
}
NUMBA_TYPES |= {bool: types.boolean, type(None): types.none}

# An access out of bounds leaves the name of its function here, and goes to the spare word instead.
_violation = ctypes.c_char_p()
_spare = ctypes.c_int64()
binding.add_symbol("gillespie.violation", ctypes.addressof(_violation))
binding.add_symbol("gillespie.spare", ctypes.addressof(_spare))


def take_violation() -> str | None:
    """Return a description of the last access out of bounds, or None, and forget it."""
    violation = _violation.value
    _violation.value = None
    return None if violation is None else violation.decode()


def check_bounds() -> None:
    """Raise an IndexError if a kernel has gone out of bounds since the last check."""
    if violation := take_violation():
        raise IndexError(f"a kernel went out of bounds: {violation}")


class StructPointer(types.Type):  # type: ignore[misc]
    """Numba's type for a pointer to the struct of the same name."""


class ArrayPointer(types.Type):  # type: ignore[misc]
    """Numba's type for a pointer to the first element of an array."""

    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"{element}s")


def numba_type(hint: Any) -> Any:
    """Return the Numba type that an annotation stands for."""
    if hint in NUMBA_TYPES:
        return NUMBA_TYPES[hint]
    if typing.get_origin(hint) is tuple:
        return types.Tuple([numba_type(part) for part in typing.get_args(hint)])
    if is_array(hint):
        return ArrayPointer(from_dtype(element_of(hint)))
    return StructPointer(hint.__name__)


def pointer_model(manager: Any, kind: Any) -> Any:
    """Return a pointer's layout: an address, and with checks the start and end of its array."""
    value = ir.LiteralStructType([_ADDRESS] * 3) if CHECKED else _ADDRESS
    return models.PrimitiveModel(manager, kind, value)


def pointer_to(builder: Any, address: Any, size: Any) -> Any:
    """Return a pointer to `size` bytes at an address, both of which are integers."""
    start = builder.inttoptr(address, _ADDRESS)
    if not CHECKED:
        return start
    pointer = ir.LiteralStructType([_ADDRESS] * 3)(ir.Undefined)
    for place, part in enumerate([start, start, builder.gep(start, [size])]):
        pointer = builder.insert_value(pointer, part, place)
    return pointer


def _address(builder: Any, pointer: Any) -> Any:
    return builder.extract_value(pointer, 0) if CHECKED else pointer


def _checked_address(context: Any, builder: Any, pointer: Any, target: Any, what: str) -> Any:
    """Return `target`, an address that was worked out from `pointer`.

    With checks, an address outside the pointer's array is noted and replaced with the spare word.
    """
    if not CHECKED:
        return target
    module = builder.module
    address = builder.bitcast(target, _ADDRESS)
    start, end = (builder.extract_value(pointer, part) for part in (1, 2))
    inside = builder.and_(
        builder.icmp_unsigned(">=", address, start), builder.icmp_unsigned("<", address, end)
    )
    violation, spare = (
        module.globals.get(name) or ir.GlobalVariable(module, _ADDRESS, name)
        for name in ("gillespie.violation", "gillespie.spare")
    )
    with builder.if_then(builder.not_(inside), likely=False):
        text = context.insert_const_string(module, f"{what} in {module.name.partition('$')[0]}")
        builder.store(builder.bitcast(text, _ADDRESS), violation)
    return builder.select(inside, target, builder.bitcast(spare, target.type))


def _field_type(struct: StructPointer, name: str) -> Any:
    return numba_type(STRUCTS[struct.name].field_types[name])


def _field(context: Any, builder: Any, struct: StructPointer, base: Any, name: str) -> Any:
    """Return the address of a field, and the type that it has in memory."""
    definition = STRUCTS[struct.name]
    offsets: Any = definition.memory_layout.fields
    stored_type = (
        types.int32 if definition.field_types[name] == Short else _field_type(struct, name)
    )
    address = builder.gep(_address(builder, base), [_INTEGER(offsets[name][1])])
    address = builder.bitcast(address, context.get_value_type(stored_type).as_pointer())
    return _checked_address(context, builder, base, address, f"{struct.name}.{name}"), stored_type


def _load_field(context: Any, builder: Any, struct: StructPointer, base: Any, name: str) -> Any:
    address, stored_type = _field(context, builder, struct, base, name)
    return context.cast(builder, builder.load(address), stored_type, _field_type(struct, name))


def _store_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    struct, value_type = signature.args
    address, stored_type = _field(context, builder, struct, args[0], name)
    builder.store(context.cast(builder, args[1], value_type, stored_type), address)


def _nth_struct(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    struct, index_type = signature.args
    index = context.cast(builder, args[1], index_type, types.int64)
    size = _INTEGER(STRUCTS[struct.name].memory_layout.itemsize)
    address = builder.gep(_address(builder, args[0]), [builder.mul(index, size)])
    return builder.insert_value(args[0], address, 0) if CHECKED else address


def element_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return the address of `array[index]`, which are the first two of `args`."""
    array, index_type = signature.args[:2]
    element = context.get_value_type(array.element)
    first = builder.bitcast(_address(builder, args[0]), element.as_pointer())
    address = builder.gep(first, [context.cast(builder, args[1], index_type, types.int64)])
    return _checked_address(context, builder, args[0], address, f"an array of {array.element}")


def _load_element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(element_address(context, builder, signature, args))


def _store_element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    value = context.cast(builder, args[2], signature.args[2], signature.args[0].element)
    builder.store(value, element_address(context, builder, signature, args))
    return context.get_dummy_value()


def address_of_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return the address of an element or a struct. It is not checked, so it must not be read."""
    base, index_type = signature.args
    is_plain = isinstance(base, ArrayPointer)
    size = base.element.bitwidth // 8 if is_plain else STRUCTS[base.name].memory_layout.itemsize
    offset = builder.mul(context.cast(builder, args[1], index_type, types.int64), _INTEGER(size))
    return builder.gep(_address(builder, args[0]), [offset])


def _type_of_item(base: Any, index: Any) -> Any:
    if isinstance(base, ArrayPointer):
        return base.element
    return base if isinstance(base, StructPointer) else None


def _type_of_assignment(base: Any, index: Any, value: Any) -> Any:
    return types.none if isinstance(base, ArrayPointer) else None


register_model(StructPointer)(pointer_model)
register_model(ArrayPointer)(pointer_model)
teach_attributes(StructPointer, _field_type)
lower_getattr_generic(StructPointer)(_load_field)
lower_setattr_generic(StructPointer)(_store_field)
type_callable(operator.getitem)(lambda _: _type_of_item)
type_callable(operator.setitem)(lambda _: _type_of_assignment)
lower_builtin(operator.getitem, StructPointer, types.Integer)(_nth_struct)
lower_builtin(operator.getitem, ArrayPointer, types.Integer)(_load_element)
lower_builtin(operator.setitem, ArrayPointer, types.Integer, types.Any)(_store_element)
