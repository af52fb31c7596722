"""The `mnistnn` command, which finds the others and turns whatever stops them into a line or two."""

import warnings
from importlib import import_module

import click

from mnistnn.cli.common import note, silence_pillow
from mnistnn.core.errors import MnistnnError, MnistnnWarning, suggestion
from mnistnn.core.version import __version__

COMMANDS = ["train", "evaluate", "predict", "visualize", "draw", "export", "sweep", "download"]


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS and not ctx.resilient_parsing:
            ctx.fail(f"No such command `{cmd_name}`.{suggestion(cmd_name, COMMANDS)}")
        return getattr(import_module(f"mnistnn.cli.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, message="mnistnn %(version)s")
def cli() -> None:
    """Neural networks for handwritten digits, in plain NumPy.

    \b
    Start with:  mnistnn train
    and then:    mnistnn evaluate weights.npz
    """


def run() -> int | None:
    """Returns the exit status."""
    warnings.simplefilter("default", MnistnnWarning)
    silence_pillow()
    warnings.showwarning = lambda message, *_, **__: note(str(message))
    try:
        status: int | None = cli.main(prog_name="mnistnn", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        status = _fail(error.format_message(), 2)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "mnistnn"
        status = _fail(f"Error: {error.format_message()}\nSee: {command} --help", 2)
    except (MnistnnError, click.ClickException) as error:
        status = _fail(f"Error: {error}", 1)
    except OSError as error:
        status = _fail(f"Error: {error.filename or 'Input or output failed'}: {error.strerror or error}.", 1)
    except MemoryError:
        status = _fail("Error: Out of memory. Use a smaller network, batch or data set, or fewer --threads.", 1)
    return status


def _fail(message: str, status: int) -> int:
    note(message)
    return status
