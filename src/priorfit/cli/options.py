"""Options that the commands share, and how their text becomes Python values."""

import ast
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import is_dataclass
from inspect import isabstract
from typing import Annotated, Any

import typer

from priorfit import priors
from priorfit.errors import InputError, look_up

File = Annotated[str, typer.Argument(metavar="FILE", help="A CSV, TSV, Parquet or xlsx file, or - for standard input.")]
Priors = Annotated[
    list[str] | None,
    typer.Option("--prior", metavar="[NAME=]PRIOR", help='weak, or such as "age=normal(0.5, 0.1)". May be repeated.'),
]
Known = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Fix a parameter, such as sigma=0.35.")]
Weights = Annotated[str | None, typer.Option(metavar="COLUMN", help="How many copies of each row there are.")]
Trials = Annotated[str | None, typer.Option(metavar="COLUMN", help="The trials behind each count of successes.")]
Exposure = Annotated[str | None, typer.Option(metavar="COLUMN", help="What multiplies each row's mean, such as years.")]
Save = Annotated[str | None, typer.Option(metavar="MODEL.json", help="Save the model, for priorfit predict.")]
Report = Annotated[str | None, typer.Option(metavar="PAGE.html", help="Write a report, as one HTML page.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of the summary.")]


def parse_priors(texts: Sequence[str] | None) -> Any:
    """Turn `["weak", "age=normal(0, 1)"]` into `{"*": "weak", "age": Normal(0, 1)}`, and a lone prior into itself."""
    chosen: dict[str, Any] = {}
    for text in texts or ():
        # A name may hold "=" itself, as in bs(x, df=4), so the prior is matched from the right.
        match = re.fullmatch(r"(?:(.+)=)??\s*((?:[A-Za-z_]+\s*(?:\((?:[^()]|\([^()]*\))*\))?\s*\*?\s*)+)", text.strip())
        if match is None:
            raise InputError(f'--prior cannot read {text!r}. Write it as weak, or as "age=normal(0.5, 0.1)".')
        name = (match[1] or "*").strip()
        if name in chosen:
            raise InputError(f"--prior is given twice for {name}.")
        chosen[name] = _parse_prior(match[2])
    return chosen["*"] if list(chosen) == ["*"] else chosen or None


def _parse_prior(text: str) -> Any:
    try:
        return _build(ast.parse(text, mode="eval").body)
    except InputError:
        raise
    except (SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"--prior cannot read {text!r}: {str(error).replace('.__init__', '')}.") from None


def _build(node: ast.expr) -> Any:
    kinds = {name.lower(): kind for name, kind in vars(priors).items() if is_dataclass(kind) and not isabstract(kind)}
    del kinds["prior"]
    match node:
        case ast.Name("weak" | "learn" | "evidence" | "loo" | "cv" as word):
            return word
        case ast.Name("none"):
            return None
        case ast.Name():
            return _build(ast.Call(node, [], []))
        case ast.BinOp(left, ast.Mult(), right):
            return _build(left) * _build(right)
        case ast.Call(ast.Name(name), arguments, keywords):
            kind: Any = look_up("prior", name.lower().replace("_", ""), kinds | {"weak": lambda: "weak"})
            return kind(*map(_build, arguments), **{str(keyword.arg): _build(keyword.value) for keyword in keywords})
    return ast.literal_eval(node)


def parse_known(texts: Iterable[str] | None) -> dict[str, float]:
    known = {}
    for text in texts or ():
        name, _, value = text.partition("=")
        try:
            known[name.strip()] = float(value)
        except ValueError:
            raise InputError(f"--known cannot read {text!r}. Write it as sigma=0.35.") from None
    return known


def print_json(result: Mapping[str, Any]) -> None:
    """Print strict JSON, in which a NaN or an infinity is null."""
    print(json.dumps(_plain(result), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    if hasattr(value, "items"):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, priors.Prior):
        return repr(value)
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
