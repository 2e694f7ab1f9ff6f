"""Turn every kernel into machine code for aarch64, which needs no such processor. Nothing is run.

Numba's intermediate code is taken before any optimization for this machine, and LLVM optimizes it for the other.
"""

from __future__ import annotations

import importlib
import os
import pkgutil
import re
import tempfile
import warnings

TRIPLE, CPU = "aarch64-unknown-linux-gnu", "neoverse-n1"


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:  # Code that comes from the cache cannot be inspected.
        os.environ.update(NUMBA_CACHE_DIR=cache, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="", NUMBA_OPT="0")
        warnings.filterwarnings("ignore", "Cannot cache")  # Numba keeps no code that it has not optimized.
        import llvmlite.binding as llvm

        from hogwild import kernels
        from hogwild.envs.compiled import catalog, compiler
        from hogwild.kernels import jit
        from hogwild.kernels.numba_internals import Dispatcher

        jit.load()
        modules = [importlib.import_module(f"hogwild.kernels.{m.name}") for m in pkgutil.iter_modules(kernels.__path__)]
        members = [getattr(value, "dispatcher", value) for module in modules for value in vars(module).values()]
        functions = {value for value in members if isinstance(value, Dispatcher)}
        for twin in catalog.TWINS.values():
            module, _, name = twin.entry_point.partition(":")
            kind = getattr(importlib.import_module(f"hogwild.envs.compiled.{module}"), name)
            functions.update(loop.dispatcher for loop in compiler.load(kind().program))

        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        machine = llvm.Target.from_triple(TRIPLE).create_target_machine(CPU, opt=3)
        sizes = []
        for code in (code for function in functions for code in function.inspect_llvm().values()):
            module = llvm.parse_assembly(re.sub(r'"target-(cpu|features)"="[^"]*"', "", code))
            module.triple, module.data_layout = TRIPLE, str(machine.target_data)
            module.verify()
            passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
            passes.getModulePassManager().run(module, passes)
            sizes.append(len(machine.emit_object(module)))
    print(f"All {len(sizes)} functions compiled for {TRIPLE}, to {sum(sizes) / 1e6:.1f} MB of object files.")


if __name__ == "__main__":
    main()
