"""The file that builds an operator's kernel for one tiling, with what the vendor's build would generate around it."""

import json
import re
from pathlib import Path

from npusim.ascendc.cache import cached
from npusim.ascendc.definitions import TYPE_NAMES, TYPES, Definition
from npusim.ascendc.operators.calling import Call
from npusim.ascendc.template_keys import TemplateKeys
from npusim.ascendc.toolchain import INCLUDE
from npusim.errors import InputError

TASK_TYPES = {0: "AIV_ONLY", 1: "AIC_ONLY", 4: "MIX_AIV_1_0", 5: "MIX_AIC_1_0", 6: "MIX_AIC_1_1", 7: "MIX_AIC_1_2"}
KERNEL = re.compile(r"\b__global__\b[^;{}()]*?\bvoid\s+(\w+)\s*\(")
TEXT = """\
{macros}
#define NPUSIM_OPERATOR_KERNEL
#include "npusim/prelude.h"
#include "npusim/type_numbers.h"
#include "kernel_tiling/kernel_tiling.h"
{structs}
#undef __global__
#define __global__
#include {file}
#undef __global__
namespace npusim_operator {{
#line {line} {file}
__global__ __aicore__ void {name}({parameters}) {{
#line 1 {ours}
    {task_type}
    AscendC::SetSysWorkspaceForce(workspace);
    npusim::Call("library.matmul.link.greet_early");
    ::{name}{template}({tensors}, workspace ? AscendC::GetUserWorkspace(workspace) : nullptr, tiling);
}}
}}
"""


def find_kernel(folder: Path) -> tuple[Path, str, int]:
    """The file of op_kernel that has the kernel, the kernel's name, and its line."""
    texts = {file: file.read_text(errors="replace") for file in sorted((folder / "op_kernel").glob("*.cpp"))}
    found = [(file, kernel) for file, text in texts.items() for kernel in KERNEL.finditer(text)]
    # A second file, such as NAME_apt.cpp, is for newer chips.
    if not (found := [(file, kernel) for file, kernel in found if kernel[1] == file.stem] or found):
        raise InputError(f"no .cpp file in {folder / 'op_kernel'} has a __global__ function")
    file, kernel = found[0]
    return file.absolute(), kernel[1], 1 + texts[file].count("\n", 0, kernel.start())


def wrapper(folder: Path, definition: Definition, call: Call, key: int) -> Path:
    """Its kernel takes each of the call's tensors once, then the workspace and the tiling data."""
    file, name, line = find_kernel(folder)
    macros: dict[str, object] = {"TILING_KEY_VAR": f"{key}ULL"}
    for tensor, dtype in call.types.items():
        _, number, spelling = TYPES[dtype]
        macros |= {f"DTYPE_{tensor.upper()}": spelling, f"ORIG_DTYPE_{tensor.upper()}": number}
        macros[f"FORMAT_{tensor.upper()}"] = "FORMAT_ND"
    structs = [_struct(struct, definition.structs[struct]) for struct in _own_structs(definition)]
    registered = definition.registered
    if default := registered.get(f"{definition.name}_{key}") or registered.get(definition.name):
        macros["NPUSIM_TILING"] = default[0]
        structs.append(f'static_assert(sizeof({default[0]}) == {default[1]}, "the host lays it out otherwise");')
    template, task_type = _template(definition, key, macros) if definition.declared else ("", "")
    text = TEXT.format(
        macros="\n".join(f"#define {macro} {value}" for macro, value in macros.items()),
        structs="\n".join(structs),
        parameters=", ".join(
            f"GM_ADDR {each}" for each in (*(_parameter(name) for name in call.tensors), "workspace", "tiling")
        ),
        tensors=", ".join(_parameter(each.name) for each in call.declared),
        **{"file": json.dumps(str(file), ensure_ascii=False), "ours": json.dumps(str(INCLUDE / "operator"))},
        **{"name": name, "line": line, "template": template, "task_type": task_type},
    )
    return cached(".cpp", text, lambda path: path.write_text(text), lambda: None)


def _parameter(tensor: str) -> str:
    return tensor + "_" * (tensor in ("workspace", "tiling"))


def _own_structs(definition: Definition) -> list[str]:
    """Those registered for this operator, after those that they hold. Shared headers register others."""
    ours = re.compile(rf"{definition.name}(?:_\d+)?")
    needed: dict[str, None] = {}

    def add(struct: str) -> None:
        if struct in definition.structs and struct not in needed:
            for kind, _ in definition.structs[struct].values():
                add(kind.rpartition("::")[2])
            needed[struct] = None

    for key, (struct, _) in definition.registered.items():
        if ours.fullmatch(key):
            add(struct)
    return list(needed)


def _struct(name: str, fields: dict[str, tuple[str, int]]) -> str:
    members = (
        f"{kind.rpartition('::')[2]} {field}{f'[{count}]' * bool(count)};" for field, (kind, count) in fields.items()
    )
    return f"struct alignas(8) {name} {{ {' '.join(members)} }};"


def _template(definition: Definition, key: int, macros: dict[str, object]) -> tuple[str, str]:
    """The kernel's template arguments, and the statement that gives its cores."""
    keys = TemplateKeys(definition.declared, definition.selected)
    values, task_type = keys.values_of(key), ""
    for each in keys.selection(key):
        if each.kind == "struct":
            macros["NPUSIM_TILING"] = each.name
        elif each.kind == "cores" and each.values:
            task_type = (
                f"KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_{TASK_TYPES.get(values.get(each.name, each.values[0]))});"
            )
    words = (TYPES[TYPE_NAMES[values[e.name]]][2] if e.kind == "type" else str(values[e.name]) for e in keys.parameters)
    return f"<{', '.join(words)}>", task_type
