"""Compiles kernel code in units, so that a model pays only for those that it needs.

A *unit* is the `export` functions of one module, with the `jit` and `inline` functions that they
call. A call to an exported function goes through a slot, which is filled when its unit is loaded.
Every function's annotations are its only signature.
"""

import ctypes
import functools
import hashlib
import sys
import types
import typing
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from llvmlite import binding, ir

from gillespie_dask.jit import cache, numba_internals
from gillespie_dask.jit.pointers import numba_type
from gillespie_dask.jit.structs import Struct, words_of

F = TypeVar("F", bound=Callable[..., Any])

_functions: dict[Any, "_Function"] = {}
_exports: defaultdict[str, list["_Function"]] = defaultdict(list)  # by unit
_loaded: dict[str, tuple[Any, list[str]]] = {}  # each unit's library, and the units that it calls
_being_lowered: list["_Function"] = []
missing_calls: list[str] = []  # of functions whose unit was left out; a fault of this package


class _Function:
    """A Python function that kernels can call, with its LLVM code once that has been made."""

    def __init__(
        self, python: Any, *, inline: bool, exported: bool, aliases: Mapping[Any, Any] | None = None
    ) -> None:
        self.python = python
        self.inline = inline
        self.exported = exported
        self._aliases = aliases or {}
        self.unit = python.__module__
        self.symbol = f"{python.__module__}.{python.__name__}"
        self.callees: dict[_Function, None] = {}
        if exported:
            # Until the unit is loaded, the slot leads to a stand-in that reports the call.
            self._stand_in = ctypes.CFUNCTYPE(None)(lambda: missing_calls.append(self.symbol))
            self.slot = ctypes.cast(self._stand_in, ctypes.c_void_p)
            binding.add_symbol(f"slot.{self.symbol}", ctypes.addressof(self.slot))
            _exports[self.unit].append(self)
        numba_internals.teach_call(python, lambda: self.signature, self._emit_call)
        _functions[python] = self

    @functools.cached_property
    def signature(self) -> Any:
        """Numba's signature for the function, from its annotations."""
        hints = typing.get_type_hints(self.python, include_extras=True)
        hints = {name: self._aliases.get(hint, hint) for name, hint in hints.items()}
        return numba_type(hints.pop("return"))(*map(numba_type, hints.values()))

    @functools.cached_property
    def lowered(self) -> numba_internals.Lowered:
        """The function as LLVM code. Making it also fills `callees`."""
        _being_lowered.append(self)
        try:
            return numba_internals.lower(
                self.python, self.signature, self.symbol, inline=self.inline
            )
        finally:
            _being_lowered.pop()

    def _emit_call(self, _: Any, builder: Any, __: Any, arguments: Any) -> Any:
        """Emit a call to this function: through its slot if it is exported, or else directly."""
        _being_lowered[-1].callees[self] = None
        module = builder.module
        function_type = numba_internals.c_type(self.signature)
        if not self.exported:
            callee = module.globals.get(self.symbol) or ir.Function(
                module, function_type, self.symbol
            )
            return builder.call(callee, arguments)
        name = f"slot.{self.symbol}"
        slot = module.globals.get(name) or ir.GlobalVariable(
            module, function_type.as_pointer(), name
        )
        return builder.call(builder.load(slot), arguments)


def jit(function: F) -> F:
    """Make a function callable from kernels. It becomes part of each unit that calls it."""
    _Function(function, inline=False, exported=False)
    return function


def inline(function: F) -> F:
    """Make a function callable from kernels, and inline it. This is for the hottest code."""
    _Function(function, inline=True, exported=False)
    return function


def export(function: F) -> F:
    """Make a function part of its module's unit, for Python and other units to call."""
    _Function(function, inline=False, exported=True)
    return function


def adopt(function: Callable[..., Any], aliases: Mapping[Any, Any], *, inline: bool) -> None:
    """Let kernels call a function from a package that knows nothing of them.

    `aliases` maps the types in its annotations to those that kernels use.
    """
    _Function(function, inline=inline, exported=False, aliases=aliases)


def substitute(function: Callable[..., Any], replacement: Callable[..., Any]) -> None:
    """Make kernel code call the kernel function `replacement` wherever it calls `function`."""
    target = _functions[replacement]
    numba_internals.teach_call(function, lambda: target.signature, target._emit_call)


class Kernel:
    """An exported function that takes structs and gives an integer. Calling it frees the GIL."""

    def __init__(self, function: Callable[..., int]) -> None:
        self.address: int = _functions[function].slot.value or 0

    def bind(self, *structs: Struct) -> "Call":
        """Return a call of this kernel with these arguments."""
        return Call(self.address, structs)


class Call:
    """A kernel with its arguments, whose memory it keeps alive."""

    def __init__(self, address: int, structs: tuple[Struct, ...]) -> None:
        self._structs = structs
        self.words = [word for struct in structs for word in words_of(struct)]
        prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * len(self.words))
        self.address = address
        self._function = prototype(address)

    def __call__(self) -> int:
        return int(self._function(*self.words))


def load(function: Callable[..., int], without: Collection[types.ModuleType] = ()) -> Kernel:
    """Load a function's unit and all that it calls, less the units that this run cannot reach."""
    seen = {module.__name__ for module in without}
    waiting = [function.__module__]
    with numba_internals.compiler_lock:
        while waiting:
            unit = waiting.pop()
            if unit not in seen:
                seen.add(unit)
                waiting += _load_unit(unit)
    return Kernel(function)


def load_generated(source: str) -> Kernel:
    """Compile or load a generated module, and return its exported function `advance`."""
    name = f"steps_{hashlib.sha256(source.encode()).hexdigest()[:32]}"
    with numba_internals.compiler_lock:
        if name not in sys.modules:
            module = sys.modules[name] = types.ModuleType(name)
            exec(compile(source, name, "exec"), module.__dict__)
        return load(sys.modules[name].advance)


def _load_unit(unit: str) -> list[str]:
    """Load a unit from the cache, or compile it. Return the units that it calls."""
    if unit not in _loaded:
        with cache.entry(unit) as entry:
            if entry.content is None:
                library, *code, called = _compile(unit)
                entry.save((code, called))
            else:
                code, called = entry.content
                library = numba_internals.load(unit, code)
        for function in _exports[unit]:
            function.slot.value = numba_internals.address_in(library, function.symbol)
        _loaded[unit] = library, called
    return _loaded[unit][1]


def _compile(unit: str) -> tuple[Any, ...]:
    """Return a unit's library, the two parts of its code, and the units that it calls."""
    members = list(_exports[unit])
    lowered = []
    called = set()
    for function in members:  # which grows as their callees become known
        lowered.append(function.lowered)
        for callee in function.callees:
            if callee.exported:
                called.add(callee.unit)
            elif callee not in members:
                members.append(callee)
    symbols = [function.symbol for function in _exports[unit]]
    return *numba_internals.link(unit, lowered, symbols), sorted(called)
