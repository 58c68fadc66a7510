"""Running the `streamvit` command from tests."""

import re
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from streamvit.cli.app import program

DATA = Path(__file__).resolve().parents[1] / "data"


def attempt(*arguments):
    """Run a command in this process. An exception that would be a traceback fails the test."""
    return CliRunner().invoke(program, list(map(str, arguments)), catch_exceptions=False)


def succeed(*arguments):
    result = attempt(*arguments)
    assert result.exit_code == 0, result.stderr
    return result


def refuse(*arguments):
    """The one message of a command that must fail."""
    result = attempt(*arguments, "--quiet")
    assert result.exit_code != 0
    assert len(re.findall("^(streamvit|Error): ", result.stderr, re.MULTILINE)) == 1, result.stderr
    return result.stderr


def start(*arguments, **keywords):
    """Start a command as a real process, with pipes for the streams that are not given."""
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-m", "streamvit", *map(str, arguments)], **streams | keywords)


def fields(text):
    return [line.split("\t") for line in text.splitlines()]
