"""No output replaces an input or changes a file's permissions, and an interruption leaves nothing behind."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from command_line import in_process_of_its_own, run_npusim

from npusim.errors import InputError
from npusim.files import check_outputs, replacing

pytestmark = pytest.mark.usefixtures("empty_folder")


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_known_under_any_name(link):
    Path("case.npz").write_text("data")
    link("case.npz", "out.json")
    with pytest.raises(InputError, match="named twice"):
        check_outputs([Path("out.json")], [Path("case.npz")])


@pytest.mark.parametrize("victim", ["mine.toml", "helper.py", "link.json"])
@pytest.mark.parametrize("command", ["run --chip mine.toml --json {} job.py", "sweep job.py:f -p n=1 --json {}"])
def test_no_output_replaces_a_program_or_a_chip_file(capsys, command, victim):
    texts = {"mine.toml": 'extends = "910B2"', "helper.py": "f = print", "job.py": "from helper import f"}
    for name, text in texts.items():
        Path(name).write_text(text)
    os.symlink("helper.py", "link.json")
    assert "a file of its own" in run_npusim(capsys, command.format(victim), 2)
    assert {name: Path(name).read_text() for name in texts} == texts


@pytest.mark.parametrize("mode", [0o600, 0o666, 0o750])
def test_a_replaced_file_keeps_its_mode_but_not_its_time(mode):
    path = Path("out.json")
    path.write_text("old")
    path.chmod(mode)
    os.utime(path, (0, 0))
    with replacing(path) as scratch:
        scratch.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", mode) and path.stat().st_mtime > 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_during_a_write_leaves_the_old_file_and_nothing_else(number):
    Path("x.bin").write_bytes(bytes(16))
    Path("y.bin").write_text("old")
    program = f"""if True:
        import signal
        from npusim.cli import main
        from npusim.layouts.moves import Conversion
        signal.signal(signal.SIGHUP, signal.SIG_DFL), signal.signal(signal.SIGINT, signal.default_int_handler)
        Conversion.fill = lambda *_: signal.raise_signal({int(number)})
        main()"""
    words = "convert x.bin y.bin --from BSND --to BNSD --shape 2,2,2,2 --dtype int8".split()
    assert subprocess.run([sys.executable, "-c", program, *words]).returncode == 128 + number
    assert sorted(os.listdir()) == ["x.bin", "y.bin"] and Path("y.bin").read_text() == "old"


def test_a_chinese_name_is_escaped_in_a_log_that_cannot_hold_it():
    Path("权重.bin").write_bytes(bytes(16))
    words = "convert 权重.bin y.npy --from ND --to NZ --shape 4,4 --dtype int8".split()
    assert r"\u6743\u91cd: ND" in in_process_of_its_own(*words, env=os.environ | {"PYTHONIOENCODING": "ascii"})
