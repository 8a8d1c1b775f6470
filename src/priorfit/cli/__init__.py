"""The command line."""

import sys
from collections.abc import Sequence
from io import TextIOWrapper
from typing import Annotated

import typer

from priorfit import __version__
from priorfit.cli import fit, glm
from priorfit.cli.wording import in_shell_words
from priorfit.display.summary import printable
from priorfit.errors import ConvergenceError, InputError, NoEstimateError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command("glm", epilog=glm.EXAMPLES)(glm.run)
app.command("fit", epilog=fit.EXAMPLES)(fit.run)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print it.")] = False
) -> None:
    """Maximum-likelihood and MAP estimation with real priors."""
    if version or context.invoked_subcommand is None:
        print(f"priorfit {__version__}" if version else context.get_help())
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. An error is one line on standard error."""
    if isinstance(sys.stdout, TextIOWrapper):  # a label from the data may be beyond the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return app(arguments, prog_name="priorfit", standalone_mode=False) or 0
    except (InputError, NoEstimateError, ConvergenceError, OSError) as error:
        return _fail(str(error), 1)
    except typer.TyperException as error:
        return _fail(error.format_message(), 2)
    except typer.Abort:
        return 130


def _fail(message: str, status: int) -> int:
    print(f"priorfit: error: {printable(in_shell_words(message))}", file=sys.stderr)
    return status
