"""A class for each step of voxfeed's catalogue, and the type stubs of those classes."""

import json
import keyword
import re
import textwrap
import tomllib
from inspect import Parameter, Signature
from typing import Any

from . import _native
from ._distributions import Distribution
from ._step import OneOf, Step


class Source(str):
    """An annotation that a signature prints without quotes."""

    def __repr__(self) -> str:
        return str(self)


# The catalogue describes each parameter's values in words. The first pattern that matches counts.
ANNOTATIONS = {
    r"true or false": "bool",
    r"a name in quotes": "str",
    r"axes": "Names",
    r"a list of .*offsets|a list of lists of ids": "Sequence[Sequence[int]]",
    r"a list of lists of numbers": "Sequence[Sequence[float]]",
    r"a list of (whole numbers|ids)": "Sequence[int]",
    r"a list of numbers": "Sequence[float]",
    r"a whole number.*the same for every sample": "int",
    r"a number.*the same for every sample": "float",
    r"a whole number.*for each": "int | Distribution | Sequence[int | Distribution]",
    r"a whole number": "int | Distribution",
    r"a number.*for each": "Number | Sequence[Number]",
    r"a number": "Number",
}
COMMON = [
    Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Source(annotation))
    for name, annotation, default in [
        ("p", "Number", 1.0),
        ("on", "Names | None", None),
        ("into", "Names | None", None),
        ("per_channel", "bool", False),
        ("p_per_channel", "Number | None", None),
    ]
]
STUB_HEADER = '''\
"""Generated from voxfeed's catalogue of steps."""

from collections.abc import Sequence
from typing import Any, Literal

from ._distributions import Distribution
from ._step import Names, Number, Step
from ._step import OneOf as OneOf
'''


def annotation_of(kind: str) -> str:
    for pattern, annotation in ANNOTATIONS.items():
        if re.match(pattern, kind):
            return annotation
    if words := re.findall(r'"\w+"', kind):
        literal = f"Literal[{', '.join(words)}]"
        return f"Sequence[{literal}]" if kind.startswith("a list") else literal
    return "Any"


def parameter_of(described: dict[str, Any]) -> Parameter:
    name = described["name"] + "_" * keyword.iskeyword(described["name"])
    annotation, default = annotation_of(described["kind"]), described["default"]
    if default is None:
        return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, annotation=Source(annotation))
    if default == "unset":
        value, annotation = None, f"{annotation} | None"
    elif isinstance(value := tomllib.loads(f"value = {default}")["value"], dict):
        [(distribution, numbers)] = value.items()
        value = Distribution(distribution, tuple(numbers))
    return Parameter(name, Parameter.KEYWORD_ONLY, default=value, annotation=Source(annotation))


def docstring_of(operation: dict[str, Any], parameters: list[Parameter]) -> str:
    arguments = []
    for parameter, described in zip(parameters, operation["parameters"]):
        limits = described["range"] and ", from {:g} to {:g}".format(*described["range"])
        text = f"{parameter.name}: {described['summary']} Takes {described['kind']}{limits or ''}."
        arguments.append(textwrap.fill(text, 96, initial_indent=" " * 4, subsequent_indent=" " * 8))
    paragraphs = [
        operation["summary"],
        operation["details"].strip(),
        "\n".join(["Args:", *arguments]) if arguments else "",
        "`voxfeed.Step` explains `p`, `on`, `into`, `per_channel` and `p_per_channel`.",
    ]
    return "\n\n".join(filter(None, paragraphs))


def class_of(operation: dict[str, Any]) -> type[Step]:
    name = operation["name"].title().replace("_", "")
    own = [parameter_of(described) for described in operation["parameters"]]
    this = Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)
    signature = Signature([this, *own, *COMMON], return_annotation=None)

    def __init__(self: Step, *arguments: Any, **keywords: Any) -> None:
        try:
            given = signature.bind(self, *arguments, **keywords).arguments
        except TypeError as error:
            known = ", ".join(parameter.name for parameter in own + COMMON)
            raise TypeError(f"{name}() {error}; it takes {known}") from None
        del given["self"]
        self._configure(given)

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    doc = docstring_of(operation, own)
    members = {"op": operation["name"], "__init__": __init__, "__doc__": doc}
    return type(name, (Step,), members | {"__module__": "voxfeed.steps"})


def classes() -> dict[str, type[Step]]:
    operations = json.loads(_native.catalogue())
    made = (OneOf if it["name"] == OneOf.op else class_of(it) for it in operations)
    return {step.__name__: step for step in made}


def stubs() -> str:
    """The text of steps.pyi."""
    steps = classes()
    parts = [STUB_HEADER, f"__all__ = {list(steps)}\n"]
    for name, step in steps.items():
        if step is not OneOf:
            signature = Signature.from_callable(step.__init__)
            parameters = [
                it.replace(default=Source("...")) if isinstance(it.default, Distribution) else it
                for it in signature.parameters.values()
            ]
            init = f"def __init__{signature.replace(parameters=parameters)}: ..."
            body = textwrap.indent(f'r"""{step.__doc__}\n"""\n\n{init}\n', "    ")
            parts.append(f"class {name}(Step):\n{body}")
    return "\n".join(parts)
