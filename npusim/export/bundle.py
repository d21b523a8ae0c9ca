"""The folder that goes to the card: source, build commands, inputs and expected outputs."""

import hashlib
import json
import os
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from npusim.errors import InputError
from npusim.export.manifest import SCHEMA, read_manifest
from npusim.export.recorder import Recorded
from npusim.export.translation import Translation, translate
from npusim.export.translator import TOOLKIT, VERSION
from npusim.files import check_writable, replacing
from npusim.runtime.arguments import Argument

CAVEAT = f"Translated by pyasc {VERSION}. It has not run on a card; `npusim run FOLDER` checks it on the simulator."
ADDED = {
    "ffts_addr": "a pointer to 8 bytes of GM that hold the address from rtGetC2cCtrlAddr",
    "dump_addr": "a pointer to zeroed GM, where printf and dump_tensor leave their output",
}


def write(launch: Recorded, folder: str | os.PathLike[str], python: str | os.PathLike[str] | None = None) -> None:
    """Export a launch into `folder`. `python` is an interpreter that has pyasc; by default, this one."""
    name = launch.run.kernel
    for finding in launch.run.findings:
        if finding.severity == "error" or (finding.kind, finding.severity) == ("portability", "warning"):
            place = f"{os.path.basename(finding.file)}:{finding.line}"
            raise InputError(f"cannot export {name}: first mend the {finding.severity}[{finding.kind}] at {place}")
    if launch.strided:
        raise InputError(f"cannot export {name}: `{launch.strided[0]}` is a strided view; pass .contiguous()")
    (translation,) = translate([launch], python)
    if translation.refusal:
        raise InputError(f"pyasc refuses {name}: {translation.refusal}")
    files: dict[str, bytes] = {}
    manifest = {
        "schema": SCHEMA,
        "kernel": name,
        "status": CAVEAT,
        "chip": launch.run.chip.name,
        "kernel_type": translation.kernel_type,
        "blocks": launch.blocks,
        "arguments": [_argument(key, launch, translation, files) for key in launch.arguments]
        + [{"name": key, "note": ADDED[key]} for key in translation.added_parameters],
    }
    files[f"{name}.cpp"] = f"// {CAVEAT}\n{translation.source}".encode()
    files["build.sh"] = _build_script(translation).encode()
    manifest["sha256"] = {file: hashlib.sha256(contents).hexdigest() for file, contents in files.items()}
    _check_folder(Path(folder), files)
    files["launch.json"] = (json.dumps(manifest, indent=2) + "\n").encode()
    for file, contents in files.items():
        Path(folder, file).parent.mkdir(parents=True, exist_ok=True)
        with replacing(Path(folder, file)) as scratch:
            scratch.write_bytes(contents)


def _check_folder(folder: Path, files: dict[str, bytes]) -> None:
    """An export replaces only what an earlier one wrote, and nobody has changed since."""
    earlier = read_manifest(folder) if (folder / "launch.json").exists() else {"sha256": {}}
    for file, contents in files.items():
        if (path := folder / file).exists():
            check_writable(path)
            found = path.read_bytes()
            known = "sha256" not in earlier or earlier["sha256"].get(file) == hashlib.sha256(found).hexdigest()
            if not known and found != contents:
                raise InputError(f"{path} is not as an export left it: move it away, or export to another folder")


def _argument(name: str, launch: Recorded, translation: Translation, files: dict[str, bytes]) -> dict[str, Any]:
    """An argument's entry in the manifest. Its files are added to `files`."""
    value, entry = launch.arguments[name], dict[str, Any](name=name)

    def attach(role: str, contents: bytes) -> None:
        entry[role] = f"{role}/{name}.bin"
        files[entry[role]] = contents

    if name in translation.structs:
        entry["struct"] = type(value).__name__
        attach("input", bytes.fromhex(translation.structs[name]))
    elif isinstance(value, Argument):
        entry |= {"dtype": value.dtype.name, "shape": value.shape, "bytes": value.nbytes}
        entry |= {"role": value.role} if value.role else {}
        entry |= {"shares": launch.shared[name]} if name in launch.shared else {}
        if value.array is not None:
            attach("input", value.array.tobytes())
        if name in launch.results:
            attach("expected", launch.results[name].tobytes())
    else:
        number = np.asarray(value).item()
        entry |= {"dtype": translation.dtypes[name], "value": number if np.isfinite(number) else str(number)}
    return entry


def _build_script(translation: Translation) -> str:
    commands = (shlex.join(command).replace(TOOLKIT, '"$ASCEND_HOME_PATH"') for command in translation.commands)
    header = (
        "#!/bin/sh\n# The commands that pyasc would run. They need Huawei's CANN toolkit; npusim has not tried them."
    )
    return "\n".join([header, 'set -eu\ncd "$(dirname "$0")"', *commands, ""])
