"""The man page and the bash completion, against the program itself."""

import re
import shlex

import pytest

from tests.deploy.support.tools import ROOT, need, run
from tests.lab.harness import agent_binary

PACKAGE = ROOT / "deploy/package"
BASH_COMPLETION = "/usr/share/bash-completion/bash_completion"


def commands():
    listing = run(agent_binary(), "--help").partition("\nCommands:\n")[2]
    found = re.findall(r"^  (\w+) ", listing.partition("\n\n")[0], flags=re.M)
    assert "serve" in found
    return found


def options(text):
    return set(re.findall(r"--[a-z][a-z._-]*[a-z]", text))


def help_options(*command):
    listing = run(agent_binary(), *command, "--help") + run(agent_binary(), "help", "settings")
    return options(" ".join(re.findall(r"^  -.*?(?=  |$)", listing, flags=re.M)))


def complete(line):
    """What bash offers at the end of a line of arguments."""
    words = [str(agent_binary()), *line.split(" ")]
    script = f"""
        . {BASH_COMPLETION}; . {PACKAGE}/verbscope.bash; cd {PACKAGE}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1} COMP_LINE={shlex.quote(" ".join(words))}
        COMP_POINT=${{#COMP_LINE}}
        _verbscope "${{COMP_WORDS[0]}}"
        echo "${{COMPREPLY[@]}}"
    """
    return set(run("bash", "-c", script).split())


@pytest.fixture(scope="module")
def manual():
    need("man")
    page = PACKAGE / "verbscope.1.in"
    assert run("sh", "-c", f"man --warnings --local-file {page} 2>&1 >/dev/null") == ""
    return run("man", "--no-hyphenation", "--local-file", page, env={"LC_ALL": "C", "MANWIDTH": "200"})


def test_the_man_page_has_each_command_with_its_own_options(manual):
    section = manual.partition("\nCOMMANDS\n")[2].partition("\nOPTIONS\n")[0]
    assert re.findall(r"^ {7}(\w+)", section, flags=re.M) == commands()
    own = set().union(*map(help_options, commands())) - help_options()
    assert "--follow" in own and own <= options(section)


def test_the_man_page_names_no_option_that_the_program_lacks(manual):
    assert options(manual) <= help_options().union(*map(help_options, commands()))


def test_completion_offers_the_commands_and_each_ones_options():
    assert complete("") == {*commands(), "help"}
    assert complete("help ") == {*commands(), "settings"}
    for command in commands():
        assert complete(f"{command} --") == help_options() | help_options(command)


def test_completion_offers_files_and_values_that_the_program_takes():
    assert complete("status --replay laun") == {"launcher.c"}
    assert complete("--state.dir ") == {"debian"}
    assert "root" in complete("why --user ro")
    assert complete("--log.format j") == complete("why -o j") == {"json"}
    for option in ("--log.level", "--log.format"):
        for value in complete(f"{option} "):
            run(agent_binary(), option, value, "--config.check")


def test_completion_offers_calibrate_the_devices(tmp_path):
    assert complete(f"--path.sysfs {tmp_path} calibrate ") == set()
    for device in ("mlx5_0", "rxe0"):
        (tmp_path / "class/infiniband" / device).mkdir(parents=True)
    assert complete(f"--path.sysfs {tmp_path} calibrate ") == {"mlx5_0", "rxe0"}
    assert complete(f"calibrate --path.sysfs={tmp_path} --json ml") == {"mlx5_0"}
    assert complete(f"--path.sysfs {tmp_path} calibrate --max-memory ") == set()
    assert complete(f"--path.sysfs {tmp_path} status --device r") == {"rxe0"}
    assert complete("--owners.job-patterns ") == set()
