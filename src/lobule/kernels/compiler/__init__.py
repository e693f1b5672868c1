"""Numba's compiler without the work that kernels do not need, which halves the first run's wait.

Numba optimizes and assembles each function that a kernel calls, and then does so again within the
kernel. That includes `max`, `np.zeros` and their like, once for each type that they meet. Here
those become a few instructions, and a kernel is optimized once, as a whole.

This builds on Numba's insides, so `compiling.py` uses it only with the releases it was tested on.
Kernels must mean the same under Numba's own compiler, which any other release uses.
"""

import copy
from functools import cache
from typing import Any

from llvmlite import binding
from numba.core import compiler, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target

from lobule.kernels.compiler.lowering import Lowering
from lobule.kernels.compiler.stand_ins import Substitution

_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.InlineClosureLikes,
    Substitution,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.IRLegalization,
    typed_passes.AnnotateTypes,
    Lowering,
    typed_passes.NoPythonBackend,
)


class Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        state, passes = self.state, PassManager("lobule")
        library = _Part if state.flags.no_compile else _Whole
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        state.typingctx = _typing_context()
        for each in _PASSES:
            passes.add_pass(each)
        passes.finalize()
        return [passes]


class _Whole(JITCodeLibrary):
    """The code of a kernel, which is optimized in one go."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions if module.name == "wrapper" else ():
            if not function.is_declaration:  # it only unpacks Python's arguments
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)

    def serialize_using_object_code(self) -> Any:
        """Keep only the machine code, and the name by which Python calls it.

        Numba would also keep LLVM's version for other kernels to inline, and parse it on each load.
        """
        names = (each.name for each in self.get_defined_functions() if "cpython" in each.name)
        stubs = "".join(f'define void @"{name}"() {{ unreachable }}' for name in names)
        code = self._get_compiled_object(), binding.parse_assembly(stubs).as_bitcode()
        return self.name, "object", code


class _Part(_Whole):
    """The code of a function that a kernel calls. It is optimized and assembled with the kernel."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@cache
def _typing_context() -> Any:
    """Return a copy of Numba's that remembers the type of each operation on given operands."""
    context = copy.copy(cpu_target.typing_context)
    resolve = context.resolve_function_type
    remembered = cache(lambda function, args: resolve(function, args, {}))

    def resolve_once(function: Any, args: Any, keywords: Any) -> Any:
        if keywords or isinstance(function, str):
            return resolve(function, args, keywords)
        return remembered(function, tuple(args))

    context.resolve_function_type = resolve_once
    return context
