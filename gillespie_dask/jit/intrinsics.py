"""The few operations that Numba has no spelling for. The end of the file lists them.

Each is defined as Numba's `intrinsic` wants: a function of the arguments' types, which returns a
signature and a function that emits the LLVM code.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gillespie_dask.jit.pointers import ArrayPointer, address_of_item, pointer_to


def _high_product(_: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(arg, wide) for arg in args))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), emit


def _leading_zeros(_: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctlz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


def _select(_: Any, condition: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(*args)

    kind = types.unliteral(a)
    return kind(types.boolean, kind, kind), emit


def _likely(_: Any, condition: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bit = args[0].type
        expect = builder.module.declare_intrinsic(
            "llvm.expect", [bit], ir.FunctionType(bit, [bit] * 2)
        )
        return builder.call(expect, [args[0], bit(1)])

    return types.boolean(types.boolean), emit


def _fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fma(*args)

    return types.float64(types.float64, types.float64, types.float64), emit


def _prefetch(_: Any, base: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = address_of_item(context, builder, signature, args)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(hint, [address, word(0), word(3), word(1)])  # to read, to keep, and as data
        return context.get_dummy_value()

    return types.none(base, index), emit


def _floats_at(_: Any, address: Any, length: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return pointer_to(builder, args[0], builder.mul(args[1], args[1].type(8)))

    return ArrayPointer(types.float64)(types.int64, types.int64), emit


def _reinterpreter(source: Any, target: Any) -> Any:
    """Return an intrinsic that reads the bits of a `source` as a `target`."""

    def reinterpret(_: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.bitcast(args[0], context.get_value_type(target))

        return target(source), emit

    return intrinsic(reinterpret)


def _caller(result: Any) -> Any:
    """Return an intrinsic that calls a C function which gives a `result`, by its address."""

    def call(_: Any, address: Any, arguments: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            values = [builder.extract_value(args[1], n) for n in range(len(arguments))]
            kind = ir.FunctionType(context.get_value_type(result), [v.type for v in values])
            return builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

        return result(types.int64, arguments), emit

    return intrinsic(call)


def switch_over(functions: Sequence[tuple[Callable[..., Any], int]]) -> Any:
    """Return an intrinsic `call(n, a, b)` that calls the nth function, or else gives NaN.

    Each function comes with the number of arguments that it takes, which is one or two.
    """
    real = types.float64

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        typing = context.typing_context
        entry = builder.block
        done = builder.append_basic_block()
        cases = builder.switch(args[0], done)
        results = [(ir.DoubleType()(math.nan), entry)]
        for number, (function, arity) in enumerate(functions):
            builder.position_at_end(builder.append_basic_block())
            cases.add_case(number, builder.block)
            kind = typing.resolve_value_type(function)
            call = context.get_function(
                kind, typing.resolve_function_type(kind, [real] * arity, {})
            )
            results.append((call(builder, args[1 : 1 + arity]), builder.block))
            builder.branch(done)
        builder.position_at_end(done)
        result = builder.phi(ir.DoubleType())
        for value, block in results:
            result.add_incoming(value, block)
        return result

    def call(_: Any, number: Any, a: Any, b: Any) -> Any:
        return real(types.int64, real, real), emit

    return intrinsic(call)


high_product = intrinsic(_high_product)  # the top half of a 128-bit product
fused = intrinsic(_fused)  # a * b + c, rounded once
leading_zeros = intrinsic(_leading_zeros)
select = intrinsic(_select)  # `a if condition else b`, with no branch
likely = intrinsic(_likely)  # the condition, with a hint that lays its branch out straight
prefetch = intrinsic(_prefetch)  # a hint that an item of an array or of structs will be read soon
floats_at = intrinsic(_floats_at)  # the array at an address; its length serves the bounds check
bits_of = _reinterpreter(types.float64, types.int64)
float_of = _reinterpreter(types.int64, types.float64)
call_kernel = _caller(types.int64)  # a C function by its address, with a tuple of arguments
call_for_float = _caller(types.float64)
