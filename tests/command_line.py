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
