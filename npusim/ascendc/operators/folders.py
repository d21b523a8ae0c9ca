"""`load_operator`."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from npusim.ascendc import structs
from npusim.ascendc.build import NATIVE, Sources, build
from npusim.ascendc.definitions import DYNAMIC, Request
from npusim.ascendc.host.serving import run_program
from npusim.ascendc.launching import launch_kernel
from npusim.ascendc.module import BUILDERS, PathLike, sources_of
from npusim.ascendc.operators.calling import Call
from npusim.ascendc.operators.tilings import Tiling, unpack
from npusim.ascendc.operators.wrapping import find_kernel, wrapper
from npusim.ascendc.program import kernels_of
from npusim.ascendc.running import Entries
from npusim.ascendc.template_keys import TemplateKeys
from npusim.errors import InputError
from npusim.host_lines import host_site, refusing
from npusim.runtime import Run, transfers
from npusim.runtime.allocation import Allocation, lazy_zeros
from npusim.runtime.arguments import Argument, as_argument, workspace

NOT_FOR_TILING = re.compile(r"infer_?shape|proto|aclnn|op_api|fallback|arch35|_apt\.|/tests?/")  # in op_host's paths
SOURCES = (".h", ".hpp", ".cpp")
NO_AUTO_SYNC = re.compile(r"^[^#\n]*--cce-auto-sync=off", re.M)


class Operator:
    """Call it with its inputs, its outputs and its attributes. It returns the Run."""

    def __init__(self, folder: Path, options: Sources) -> None:
        """`options` has the sources beyond the folder's own."""
        self._folder, self._given = folder, options
        found = sorted((folder / "op_host").rglob("*.cpp"))
        files = [file for file in found if not NOT_FOR_TILING.search(str(file.relative_to(folder)))]
        if not files:
            raise InputError(f"{folder} is no operator's folder: it needs .cpp files in op_host and in op_kernel")
        find_kernel(folder)
        folders = [folder / "op_host", folder / "op_kernel", *options.include_dirs]
        lists = [*folder.glob("CMakeLists.txt"), *folder.glob("op_*/CMakeLists.txt")]
        auto_sync = not any(NO_AUTO_SYNC.search(file.read_text(errors="replace")) for file in lists)
        self._options = replace(options, include_dirs=folders, auto_sync=auto_sync)
        with BUILDERS[-1].compiling():
            self._host = build(
                replace(self._options, files=[*files, *options.files, NATIVE / "tiler/main.cc"]), True, False
            )
        run_program(self._host, ["operator"], request=(request := Request()))
        self._definition = request.definition
        if not self._definition.name:
            raise InputError(f"no file in {folder / 'op_host'} defines an operator with OP_ADD")
        self._kernels: dict[Path, Entries] = {}

    def __repr__(self) -> str:
        tensors = ("out " * each.is_output + each.name for each in self._definition.tensors)
        attributes = (f"{each.name}: {each.kind}" for each in self._definition.attributes)
        return f"<operator {self._definition.name}({', '.join([*tensors, *attributes])})>"

    def __reduce__(self) -> tuple[Any, ...]:
        """With a digest of all that a kernel might include, so that no saved trial outlives an edit."""
        folders = (folder.rglob("*") for folder in self._options.include_dirs)
        files = {*self._host.files, *(file for found in folders for file in found if file.suffix in SOURCES)}
        digest = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files) if file.is_file())).hexdigest()
        return Operator, (self._folder, self._given), {"_digest": digest}

    def tiling(self, /, *args: Any, **named: Any) -> Tiling:
        """What the tiling function chooses for this call. No kernel runs."""
        call = Call(self._definition, args, named)
        request, (key, blocks, size, _, data) = self._tile(call)
        library = next(iter(self._kernel(call, key).values())).image.path
        found = structs.named(structs.structs_of(library), request.struct.rpartition("::")[2]) if request.struct else []
        declared, selected = self._definition.declared, self._definition.selected
        template = TemplateKeys(declared, selected).values_of(key) if declared else {}
        return Tiling(key, blocks, size, data, template, unpack(data, found[0]) if found else {})

    def __call__(self, /, *args: Any, **named: Any) -> Run:
        with refusing():
            call = Call(self._definition, args, named)
        _, (key, blocks, size, clears_outputs, data) = self._tile(call)  # a sweep skips the shapes that it refuses
        with refusing():
            entries, tensors = self._kernel(call, key), dict(call.tensors)
            for each in call.declared:
                if each.is_output and (each.initial is not None or clears_outputs):
                    tensors[each.name] = [_filled(given, each.initial or 0) for given in tensors[each.name]]
            lists = {each.name for each in call.declared if each.option == DYNAMIC}
            scratch = Allocation(lazy_zeros(size, np.uint8), blank=True).array(np.uint8, (size,), (1,), 0)
            last = workspace(scratch) if size else bytes(8), as_argument(np.frombuffer(bytearray(data), np.uint8))
            arguments = (given if name in lists else next(iter(given), bytes(8)) for name, given in tensors.items())
            return launch_kernel(entries, blocks, [*arguments, *last], host_site())

    def _tile(self, call: Call) -> tuple[Request, tuple[int, int, int, bool, bytes]]:
        run_program(self._host, [self._definition.name], request=(request := Request(call.words())))
        if request.result is None:
            raise InputError(
                "\n".join([f"the tiling function of {self._definition.name} refuses this call", *request.errors])
            )
        return request, request.result

    def _kernel(self, call: Call, key: int) -> Entries:
        if (file := wrapper(self._folder, self._definition, call, key)) not in self._kernels:
            with BUILDERS[-1].compiling():
                built = build(
                    replace(self._options, files=[file], title=f"{self._definition.name} for the key {key}"), False
                )
            (self._kernels[file],) = kernels_of(built).values()
        return self._kernels[file]


def _filled(tensor: Argument, value: int) -> Argument:
    """The framework has written it, so the kernel need not."""
    if tensor.array is not None:
        transfers.copy(tensor.array, np.broadcast_to(np.array(value).astype(tensor.dtype), tensor.shape))
    return replace(tensor, role="")


def load_operator(
    folder: PathLike,
    include_dirs: PathLike | Iterable[PathLike] = (),
    defines: Mapping[str, object] = {},
    sources: PathLike | Iterable[PathLike] = (),
) -> Operator:
    """Compile the tiling function in `folder`/op_host. A kernel of op_kernel is compiled when a call first needs it.

    `sources` are further files that the tiling function needs. Raises InputError with the compiler's message.
    """
    return Operator(Path(folder).absolute(), sources_of(sources, include_dirs, defines))
