import subprocess
import sys

import pytest

from npusim.cli import main


def run_npusim(capsys, arguments, status=0):
    """Run the command in this process, check its exit status, and return what it printed."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as end:
        patch.setattr(sys, "argv", ["npusim", *arguments.split()])
        main()
    printed = capsys.readouterr()
    assert end.value.code == status, printed.out + printed.err
    return printed.out + printed.err


def in_process_of_its_own(*arguments, status=0, **options):
    """Run `python -m npusim`, for what changes the interpreter, and return what it printed."""
    command = [sys.executable, "-m", "npusim", *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600, **options)
    assert done.returncode == status, done.stdout
    return done.stdout
