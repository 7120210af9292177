import importlib
import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest
from crowdgauge.cli.parser import COMMANDS, parse

HEAVY = {"numpy", "numba", "scipy", "rich", "yaml", "kafka", "prometheus_client", "shtab"}


def after(*words):
    """What the command printed, and the packages that it loaded."""
    program = (
        "import sys; from crowdgauge.cli.main import main\n"
        "try: sys.exit(main())\n"
        "finally: print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, *words], capture_output=True, text=True, check=True
    )
    return done.stdout, set(done.stderr.split())


def test_help_and_version_load_nothing_heavy():
    for flag, words in (("--help", "examples:"), ("--version", version("crowdgauge"))):
        out, loaded = after(flag)
        assert words in out
        assert not HEAVY & loaded


def test_a_command_loads_no_other():
    loaded = after("run", "--help")[1]
    assert "numpy" in loaded
    assert not {"crowdgauge.cli.analyze", "crowdgauge.onboarding", "kafka", "shtab"} & loaded


@pytest.mark.parametrize("name", COMMANDS)
def test_the_examples_in_help_parse(name, capfd):
    with pytest.raises(SystemExit):
        parse([name, "--help"])
    shown = capfd.readouterr().out
    for example in importlib.import_module(f"crowdgauge.cli.{name}").EXAMPLES:
        assert example in shown
        for command in example.split(" > ")[0].split(" | "):
            if command.startswith("crowdgauge"):
                parse(shlex.split(command)[1:])


def test_a_misspelt_flag_gets_the_nearest_and_its_value_is_not_repeated(crowdgauge):
    status, _, err = crowdgauge("run", "--kafka-options", "hunter2")
    assert status == 2
    assert "try --kafka-option (see `crowdgauge run --help`)" in err
    assert "hunter2" not in err


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("ana", "analyze"), ("run --group-", "--group-by"), ("check -c cro", "crowdgauge.yml")],
)
def test_bash_completes(crowdgauge, tmp_path, typed, offered):
    (tmp_path / "crowdgauge.yml").touch()
    script = f"""{crowdgauge("completion", "bash")[1]}
        COMP_WORDS=(crowdgauge {typed}); COMP_CWORD={len(typed.split())}
        COMP_LINE="crowdgauge {typed}"; COMP_POINT=${{#COMP_LINE}}
        _shtab_crowdgauge; echo "${{COMPREPLY[@]}}"
    """
    done = subprocess.run(["bash"], input=script, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == [offered], done.stderr
