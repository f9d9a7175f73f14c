"""The only module that uses names which Numba does not promise to keep.

Numba's own way compiles a function once for each set of literal arguments, and optimises a callee
again inside every caller. Here a function is lowered once, for the types that it declares, and a
whole unit of them is optimised together.
"""

import ctypes
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from llvmlite import binding, ir
from numba import types
from numba.core import compiler, typed_passes, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import infer_getattr, lower_builtin

compiler_lock = global_compiler_lock

if sys.platform == "linux":
    # Numba's wheels bind these to wrappers that glibc keeps for old programs. The functions behind
    # them give the same values in two thirds of the time.
    cpu_target.target_context.codegen()  # Numba binds its own now, so that ours come later
    for _name in ("exp", "log", "pow"):
        binding.add_symbol(_name, ctypes.cast(ctypes.CDLL(None)[_name], ctypes.c_void_p).value)


class Lowered(NamedTuple):
    """A function as LLVM code that is not yet optimised."""

    module: Any
    libraries: list[Any]  # Numba's own code that it calls


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    """The few of Numba's passes that code needs if it has no closures, arrays or exceptions."""

    def define_pipelines(self) -> list[Any]:
        passes = PassManager("kernel")
        for stage in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            untyped_passes.GenericRewrites,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            typed_passes.IRLegalization,
            typed_passes.AnnotateTypes,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            passes.add_pass(stage, stage.__name__)
        passes.finalize()
        return [passes]


def teach_call(function: Any, signature: Callable[[], Any], emit: Callable[..., Any]) -> None:
    """Let kernels call `function`. Its arguments are cast to the signature, and given to `emit`."""
    members = {"key": staticmethod(function), "generic": lambda *_: signature()}
    infer_global(function, types.Function(type("Call", (AbstractTemplate,), members)))
    lower_builtin(function, types.VarArg(types.Any))(emit)


def teach_attributes(kind: type, type_of: Callable[[Any, str], Any]) -> None:
    """Let kernels read attributes of a Numba type. `type_of` gives the type of each."""
    members = {"key": kind, "generic_resolve": lambda _, value, name: type_of(value, name)}
    infer_getattr(type("Attributes", (AttributeTemplate,), members))


def c_type(signature: Any) -> Any:
    """Return the LLVM type of a C function with this Numba signature."""
    value_type = cpu_target.target_context.get_value_type
    return ir.FunctionType(value_type(signature.return_type), map(value_type, signature.args))


def lower(function: Callable[..., Any], signature: Any, symbol: str, *, inline: bool) -> Lowered:
    """Define `symbol` as the function, with the C calling convention."""
    context = cpu_target.target_context
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
    # No fast-math: LLVM then neither reorders arithmetic nor fuses a multiply with an add.
    flags.error_model = "numpy"
    flags.nrt = False
    library = context.codegen().create_library(symbol)
    result_type = signature.return_type
    argument_types = signature.args
    compiled = compiler.compile_extra(
        cpu_target.typing_context,
        context,
        function,
        argument_types,
        result_type,
        flags,
        locals={},
        library=library,
        pipeline_class=_Pipeline,
    )
    module = library.create_ir_module(symbol)
    wrapper = ir.Function(module, c_type(signature), symbol)
    if inline:
        wrapper.attributes.add("alwaysinline")
    builder = ir.IRBuilder(wrapper.append_basic_block())
    callee = context.declare_function(module, compiled.fndesc)
    call = context.call_conv.call_function
    builder.ret(call(builder, callee, result_type, argument_types, wrapper.args)[1])
    library.add_ir_module(module)
    return Lowered(library._final_module, library._linking_libraries)


def link(
    name: str, functions: Iterable[Lowered], exported: Collection[str]
) -> tuple[Any, bytes, bytes]:
    """Optimise functions together. Return the loaded library, and the code that `load` takes."""
    library = cpu_target.target_context.codegen().create_library(name)
    library.enable_object_caching()
    module = library._final_module
    for function in functions:
        module.link_in(function.module, preserve=True)
        for other in function.libraries:
            library.add_linking_library(other)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in exported:
            value.linkage = binding.Linkage.internal
    library.finalize()
    return library, *library.serialize_using_object_code()[2]


def load(name: str, code: Sequence[bytes]) -> Any:
    """Return the library whose code `link` gave in an earlier process."""
    codegen = cpu_target.target_context.codegen()
    return codegen.unserialize_library((name, "object", tuple(code)))


def address_in(library: Any, symbol: str) -> int:
    """Return the address of a function in a loaded library."""
    return int(library.get_pointer_to_function(symbol))


def processor() -> str:
    """Describe all that machine code depends on in this machine's processor."""
    return str(cpu_target.target_context.codegen().magic_tuple())
