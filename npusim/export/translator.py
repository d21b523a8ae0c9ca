"""Runs in pyasc's Python, without npusim: reads packed launches, and writes what pyasc makes of each as JSON.

It takes pyasc's own way from a launch to the compiler's command line, and stops there. That relies on the internals
of pyasc 1.1.1, which is why the `export` extra pins it.
"""

from __future__ import annotations

import ast
import importlib.metadata
import io
import json
import linecache
import os
import pickle
import pkgutil
import sys
import tempfile
from pathlib import Path
from typing import Any

VERSION = "1.1.1"
TOOLKIT = "/ASCEND_HOME_PATH"  # stands for the toolkit's folder in the command lines

_namespaces: dict[int, dict[str, Any]] = {}


def look_up(module: str, name: str) -> Any:
    home = pkgutil.resolve_name(module)  # asc.adv is an attribute, and cannot be imported
    if not hasattr(home, name):
        raise LookupError(f"pyasc has no {module}.{name}")
    return getattr(home, name)


def construct(struct: type, fields: dict[str, Any]) -> Any:
    return struct(**fields)


def definition_at(source: str, line: int) -> ast.FunctionDef | ast.ClassDef | None:
    nodes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, (ast.FunctionDef, ast.ClassDef)))
    return next((node for node in nodes if line in (node.lineno, *(d.lineno for d in node.decorator_list))), None)


def define(file: str, source: str, line: int, flags: int, names: dict[str, Any], options: dict[str, Any] | None) -> Any:
    """Make the function or class that starts at `line`; with `options`, a jit function."""
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    node, namespace = definition_at(source, line), {**names, "__name__": __name__}
    assert node is not None
    if options is not None:
        node.decorator_list = []
    exec(compile(ast.Module([node], []), file, "exec", flags, dont_inherit=True), namespace)
    value = namespace[node.name] if options is None else look_up("asc", "jit")(**options)(namespace[node.name])
    _namespaces[id(value)] = namespace
    return value


def complete(value: Any, names: dict[str, Any]) -> None:
    _namespaces[id(value)].update(names)


class _Unpacker(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return globals()[name] if module == "npusim.export.translator" else super().find_class(module, name)


def _translate(packed: bytes) -> dict[str, Any]:
    kernel, arguments, options = _Unpacker(io.BytesIO(packed)).load()
    result: dict[str, Any] = {"commands": [], "structs": {}, "dtypes": {}}

    class Compiler(look_up("asc.runtime.compiler", "Compiler")):  # type: ignore[misc]
        def _run_cmd(self, command: list[str], kind: str) -> None:
            result["commands"].append(command)

        def run_compilation(self, source: str, parameters: Any) -> None:
            self.compiler, self.linker = "bisheng", "ld.lld"
            self._gen_dst_kernel(".", Path(f"{kernel.__name__}.cpp"), Path(f"{kernel.__name__}.o"))
            added = ["ffts_addr" for parameter in parameters if parameter.name == "FftsAddr"]
            added += ["dump_addr"] * self.enable_debug
            result.update(source=source, kernel_type=self.options.kernel_type.name, added_parameters=added)

    kernel.compiler, kernel._run_launcher = Compiler, lambda *launch: None
    kernel[1](**arguments, **{**options, "always_compile": True})
    for name, value in kernel.split_args(arguments, kernel.fn.__annotations__)[0].items():
        if isinstance(value, look_up("asc.language.core.struct", "Struct")):
            result["structs"][name] = value.pack().hex()
        else:
            result["dtypes"][name] = str(kernel.get_arg_type(value).dtype)
    return result


def _in_isolation(packed: bytes) -> dict[str, Any]:
    """pyasc's C++ half gives its reasons on stderr, and crashes on some kernels."""
    with tempfile.TemporaryFile("w+") as answer, tempfile.TemporaryFile("w+") as errors:
        if not (child := os.fork()):
            os.dup2(errors.fileno(), 2)
            try:
                json.dump(_translate(packed), answer)
            except Exception as error:
                json.dump({"refusal": str(error) or type(error).__name__}, answer)
            answer.flush()
            os._exit(0)
        _, status = os.waitpid(child, 0)
        answer.seek(0)
        errors.seek(0)
        result = {"refusal": "the translator crashed"} if status else json.load(answer)
        if "refusal" in result:
            result["refusal"] += "".join(f"\n{line.rstrip()}" for line in errors if "error:" in line)
        return result


def main(jobs: Path, results: Path) -> None:
    try:
        version = importlib.metadata.version("pyasc")
    except importlib.metadata.PackageNotFoundError:
        sys.exit("it has no pyasc")
    if version != VERSION:
        sys.exit(f"it has pyasc {version}")
    # pyasc checks that its compiler and linker exist, though here it never runs them.
    os.environ.update(PYASC_COMPILER=sys.executable, PYASC_LINKER=sys.executable, ASCEND_HOME_PATH=TOOLKIT)
    os.environ.update(PYASC_CACHE_DIR=str(results.parent))
    look_up("asc.runtime.cache", "pyasc_key")()  # a hash of the whole package, which is slow: once for all
    results.write_text(json.dumps([_in_isolation(packed) for packed in pickle.loads(jobs.read_bytes())]))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
