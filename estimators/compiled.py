"""Compiles a function on first use, keeps the result on disk, and runs it without the GIL.

This is the only file that uses parts of numba that are not public, so pyproject.toml allows only
the minor version that tests/test_compiled.py has passed on. Those parts are:

- the options `_nrt`, which turns reference counting off, and `no_cfunc_wrapper`, which saves a
  tenth of the time to compile;
- a dispatcher's `_cache`, and `FunctionCache`. With the public `cache=True`, a full disk raises,
  and a kernel outlives an upgrade of the kernels that it calls;
- that cache's `_cache_file` and `_load_overload`;
- `rtsys`, which is all that a cached kernel needs of numba;
- the classes of its dispatcher, compiler and code. numba gives each kernel an entry from Python,
  machine code and a file, even if only other kernels call it. That is a fifth of a first start;
- `make_array`, by which an intrinsic reaches an array's memory;
- the `_dispose` of llvmlite's pass managers.
"""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from llvmlite.binding import newpassmanagers
from numba import types
from numba.core import event
from numba.core.caching import FunctionCache, NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.extending import intrinsic, is_jitted

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_COMPILE = "numba:compile"
_ZERO_IS_UNDEFINED = ir.IntType(1)(False)

# llvmlite's first base class hides the method that frees them, so each compile would leak a
# megabyte, and a first start would pass its memory setting.
for _manager in (newpassmanagers.ModulePassManager, newpassmanagers.FunctionPassManager):
    _manager._dispose = newpassmanagers.NewPassManager._dispose


def kernel(function: F) -> F:
    """Compile a function over plain arrays."""
    return _compile(function)


def loop(function: F) -> F:
    """Compile a kernel that allocates no array.

    Without numba's reference counting, calls between such kernels are free: the JSON scanner
    runs about five times faster.
    """
    return _compile(function, _nrt=False, forceinline=True)


def array_memory(context: Any, builder: Any, array_type: Any, array: Any) -> tuple[Any, Any]:
    """Give an intrinsic the pointer to an array's first item, and the number of its items."""
    parts = context.make_array(array_type)(context, builder, array)
    return parts.data, parts.nitems


@intrinsic  # type: ignore[untyped-decorator]
def leading_zeros(_: Any, word: Any) -> Any:
    """Count the zeros above the highest set bit of an integer. Only a kernel can call this."""
    return word(word), lambda _, builder, __, words: builder.ctlz(words[0], _ZERO_IS_UNDEFINED)


@intrinsic  # type: ignore[untyped-decorator]
def trailing_zeros(_: Any, word: Any) -> Any:
    """Count the zeros below the lowest set bit of an integer. Only a kernel can call this."""
    return word(word), lambda _, builder, __, words: builder.cttz(words[0], _ZERO_IS_UNDEFINED)


def watching_compiles(tell: Callable[[bool], None]) -> AbstractContextManager[object]:
    """Call `tell` before and after each kernel is compiled, with whether the result can be kept.

    It is called on the thread that needs the kernel, and not for one that is read from the cache.
    """
    return cast(AbstractContextManager[object], event.install_listener(_COMPILE, _Listener(tell)))


def _compile(function: F, **options: bool) -> F:
    compiled = _Kernel(function, {}, _OPTIONS | options, _KernelCompiler)
    with suppress(RuntimeError, OSError):  # There is no folder to write to, or no source file.
        compiled._cache = _Cache(function)
    return cast(F, compiled)


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """What Python calls. Other kernels that name it get its `_Helper` instead."""

    @cached_property
    def _helper(self) -> "_Helper":
        return _Helper(self.py_func, {}, self.targetoptions, _HelperCompiler)

    @property
    def _numba_type_(self) -> Any:
        return self._helper._numba_type_


class _Helper(CPUDispatcher):  # type: ignore[misc]
    """A kernel as other kernels call it. Its code goes into theirs, and is cached with theirs."""

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Compile once for all numbers, where numba would for each constant that is passed."""
        _, given = self._compiler.fold_argument_types(arguments, keywords)
        constants = types.IntegerLiteral, types.BooleanLiteral
        plain = [types.unliteral(each) if isinstance(each, constants) else each for each in given]
        return super().get_call_template(plain, {})

    def add_overload(self, result: Any) -> None:
        """It has no entry from Python, by which numba would find it, so its code stands for one."""
        code = result.library
        self.targetctx.insert_user_function(code, result.fndesc, [code])
        self.overloads[tuple(result.signature.args)] = result._replace(entry_point=code)


class _KernelCode(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """Do as numba does, but not for the entry from Python, nor for what is only declared."""
        module.data_layout = self._codegen._data_layout
        for function in () if module.name == "wrapper" else module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)


class _HelperCode(_KernelCode):
    def _finalize_final_module(self) -> None:
        """Make no machine code, since each caller makes its own."""
        self._finalized = True


class _KernelCompiler(Compiler):  # type: ignore[misc]
    code = _KernelCode

    def define_pipelines(self) -> Any:
        state = self.state
        state.library = self.code(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()


class _HelperCompiler(_KernelCompiler):
    code = _HelperCode

    def define_pipelines(self) -> Any:
        self.state.flags.no_cpython_wrapper = self.state.flags.no_compile = True
        return super().define_pipelines()


class _Listener(event.Listener):  # type: ignore[misc]
    def __init__(self, tell: Callable[[bool], None]) -> None:
        self._tell = tell

    def on_start(self, compile_: Any) -> None:
        if isinstance(compiled := compile_.data["dispatcher"], _Kernel):
            self._tell(isinstance(compiled._cache, _Cache))

    def on_end(self, compile_: Any) -> None:
        self.on_start(compile_)


class _Cache(NullCache):  # type: ignore[misc]
    """Stores a kernel under a digest of all that it is made from.

    The cache only saves time, so whatever goes wrong with it, the kernel is compiled instead.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._files = FunctionCache(function)
        self._files._cache_file = _CheckedFiles(self._files._cache_file)
        # The files are read now, since an upgrade may replace them while this process runs.
        _source_digest(function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import all that it needs to compile, which is a quarter of a start.

        Of that, compiled code needs only the allocator, as long as no kernel hashes a string.
        """
        rtsys.initialize(context)
        try:
            return self._files._load_overload((signature, _digest(self._function)), context)
        except Exception:
            with suppress(Exception):
                self._files.flush()  # A damaged index would also stop the next save.
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            self._files.save_overload((signature, _digest(self._function)), result)


class _CheckedFiles:
    """Keeps each kernel's key in its own file, and does not rely on numba's index of the files.

    numba writes the index first and reuses file names. A full disk, a kill or a second process
    can thus leave it pointing at the code from before an upgrade, or at code for other types.
    """

    def __init__(self, files: Any) -> None:
        self._files, self.flush = files, files.flush

    def save(self, key: Any, code: Any) -> None:
        self._files.save(key, (key, code))

    def load(self, key: Any) -> Any:
        saved_key, code = self._files.load(key) or (None, None)
        return code if saved_key == key else None


@cache
def _digest(function: Any) -> bytes:
    """Hash a kernel's file, this file, and the kernels and constants that the kernel names."""
    names = function.__code__.co_names
    used = [function.__globals__.get(name) for name in names]
    used += [vars(each).get(name) for each in used if type(each) is ModuleType for name in names]
    digest = hashlib.sha256(_source_digest(function))
    for each in used:
        if is_jitted(each) and each.py_func is not function:
            digest.update(_digest(each.py_func))
        elif isinstance(each, np.ndarray):
            digest.update(each.tobytes())
        elif isinstance(each, int | float | bytes | tuple | np.generic):
            digest.update(f"{each!r},".encode())
    return digest.digest()


def _source_digest(function: Any) -> bytes:
    return _file_digest(__file__) + _file_digest(function.__code__.co_filename)


@cache
def _file_digest(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()
