"""`npusim run`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

import npusim
from npusim.ascendc.build import SUFFIXES
from npusim.cli.bundles import is_export, run_export
from npusim.cli.programs import run_sources
from npusim.cli.session import Options, simulating, with_options
from npusim.errors import InputError
from npusim.sandbox.scripts import check_script, run_script


@with_options
def run(
    options: Options,
    script: Annotated[str, typer.Argument(metavar="FILE", help="A Python, C++ or .stream file, or with -m a module.")],
    args: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ARGS]...", help="Passed on to a script. For C++: more sources, then -- and ARGS."),
    ] = None,
    module: Annotated[bool, typer.Option("-m", help="Run FILE as a module, as python -m does.")] = False,
    include_dirs: Annotated[
        list[Path] | None, typer.Option("-I", metavar="DIR", help="C++: look for headers here. May be repeated.")
    ] = None,
    defines: Annotated[
        list[str] | None, typer.Option("-D", metavar="NAME[=VALUE]", help="C++: define a macro. May be repeated.")
    ] = None,
    debug: Annotated[bool, typer.Option("-g", help="C++: compile so that gdb can show variables.")] = False,
    auto_sync: Annotated[
        Literal["on", "off"], typer.Option("--cce-auto-sync", help="C++: as it is given to the vendor's compiler.")
    ] = "on",
) -> None:
    """Run a pyasc script, an Ascend C program, an exported folder or a saved stream on the simulator.

    A script's `import asc` and `import torch_npu` give the simulator's. Options of npusim go before a script.
    """
    if _is_cpp(script, module):
        words = [script, *(args or [])]
        raise typer.Exit(run_sources(options, words, include_dirs or [], defines or [], debug, auto_sync == "on"))
    if include_dirs or defines or debug or auto_sync == "off":
        raise InputError(f"-I, -D, -g and --cce-auto-sync are for C++ ({', '.join(SUFFIXES)}), which {script} is not")
    if not module and is_export(Path(script)):
        if args:
            raise InputError(f"{script} is an export: it takes no arguments, and options go before it")
        raise typer.Exit(run_export(options, Path(script)))
    saved = not module and Path(script).suffix == ".stream"
    if saved and (args or options.save_streams):
        raise InputError(f"{script} is a saved stream: it takes no arguments, and is not saved again")
    if not module:
        check_script(script)
    named = [Path(word.rpartition("=")[2]) for word in [script, *(args or [])]]  # the script may read any of them
    with simulating(options, named) as session:
        if saved:
            npusim.run_stream(script, options.chip)
        else:
            run_script(script, args or [], module)
    raise typer.Exit(session.status)


def _is_cpp(file: object, module: object) -> bool:
    return not module and Path(str(file)).suffix in SUFFIXES


class _Command(TyperCommand):
    """All that follows a script is the script's. Options may follow C++ sources, as they do for a compiler."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[0]
        if _is_cpp(given.get("script"), given.get("module") is True):
            ctx.allow_interspersed_args = True
            if "--" in args and given["script"] in args[: args.index("--")]:
                args.insert(args.index("--"), "--")  # the parser drops the first
        return super().parse_args(ctx, args)


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command(cls=_Command, context_settings={"allow_interspersed_args": False})(run)
