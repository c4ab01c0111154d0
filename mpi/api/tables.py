"""Reads the function and constant tables. doc/internals/contributing.md describes their format."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from kinds import KINDS, Kind

FLAGS = {"anytime", "collective", "declared", "inline", "large", "no_const", "query", "removed", "threaded",
         "tool"}

# The binary interfaces, in the order of the columns of constants.api.
ABIS = ("mpich", "standard")

ROW = re.compile(r"(?P<name>MPIX?_\w+)\((?P<parameters>.*)\)(?: -> (?P<result>\w+))?(?P<flags>[^()]*)")
PARAMETER = re.compile(r"(?P<name>\w+): (?P<kind>\w+)(?:<(?P<type>[^>]+)>)?(?:\((?P<others>[\w, ]+)\))?")
COMMA_BETWEEN_PARAMETERS = re.compile(r", (?=\w+:)")


class TableError(Exception):
    pass


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind
    type: str  # in the kind's angle brackets
    others: tuple[str, ...]  # in its parentheses


@dataclass(frozen=True)
class Function:
    """One entry point. A row gives up to six, which share a body."""

    name: str
    parameters: tuple[Parameter, ...]
    result: str  # empty if it returns an error code
    body: str
    flags: frozenset[str]
    is_large: bool = False

    def body_parameters(self) -> list[Parameter]:
        absorbed = {other for each in self.parameters if each.kind.absorbs for other in each.others}
        return [each for each in self.parameters if each.kind.body and each.name not in absorbed]


@dataclass(frozen=True)
class Chapter:
    name: str
    includes: list[str]
    functions: list[Function]


@dataclass(frozen=True)
class Constant:
    name: str
    type: str
    value: str
    meaning: str


def logical_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Gives each line's number and text, without comments. An indented line continues the one before."""
    text = re.sub(r"#.*", "", path.read_text(encoding="utf-8"))
    for match in re.finditer(r"^\S.*(?:\n[ \t]+\S.*)*", text, re.MULTILINE):
        yield text.count("\n", 0, match.start()) + 1, " ".join(match[0].split())


def parse_parameter(text: str) -> Parameter:
    match = PARAMETER.fullmatch(text)
    if not match:
        raise TableError(f"'{text}' is not of the form 'name: kind<type>(other parameters)'")
    others = tuple(match["others"].split(", ")) if match["others"] else ()
    key = match["kind"] + (f"({','.join('_' * len(others))})" if others else "")
    if key not in KINDS:
        raise TableError(f"kinds.py has no kind '{key}'")
    if ("{T}" in KINDS[key].c) != bool(match["type"]):
        raise TableError(f"'{key}' takes {'no' if match['type'] else 'a'} type in angle brackets")
    return Parameter(match["name"], KINDS[key], match["type"] or "", others)


def parse_parameters(text: str) -> tuple[Parameter, ...]:
    return tuple(parse_parameter(each) for each in COMMA_BETWEEN_PARAMETERS.split(text) if each)


def parse_row(text: str) -> Function:
    match = ROW.fullmatch(text)
    if not match:
        raise TableError("a row is of the form 'MPI_Name(parameters) flags'")
    parameters = parse_parameters(match["parameters"])
    missing = {other for each in parameters for other in each.others} - {each.name for each in parameters}
    if missing:
        raise TableError(f"there is no parameter '{min(missing)}'")
    body = match["name"].split("_", 1)[1].lower()
    flags = set()
    for flag in match["flags"].split():
        if flag.startswith("body="):
            body = flag.removeprefix("body=")
        elif flag in FLAGS:
            flags.add(flag)
        else:
            raise TableError(f"'{flag}' is none of body=, {', '.join(sorted(FLAGS))}")
    return Function(match["name"], parameters, match["result"] or "", body, frozenset(flags))


def collective_modes(row: Function) -> list[Function]:
    def mode(name: str, more: str) -> Function:
        return replace(row, name=name, parameters=row.parameters + parse_parameters(more))

    return [
        mode(row.name, "call_mode: blocking"),
        mode("MPI_I" + row.name.removeprefix("MPI_").lower(),
             "request: new_request, call_mode: nonblocking(request)"),
        mode(row.name + "_init",
             "info: optional_info, request: new_request, call_mode: persistent(info, request)"),
    ]


def forms(row: Function) -> Iterator[Function]:
    for mode in collective_modes(row) if "collective" in row.flags else [row]:
        yield mode
        if "large" in row.flags:
            yield replace(mode, name=mode.name + "_c", is_large=True)


def read_chapter(path: Path) -> Chapter:
    chapter = Chapter(path.stem, [], [])
    for number, line in logical_lines(path):
        try:
            if line.startswith("include "):
                chapter.includes.append(line.removeprefix("include "))
            else:
                chapter.functions.extend(forms(parse_row(line)))
        except TableError as error:
            raise TableError(f"{path}:{number}: {error}") from None
    return chapter


def read_constants(path: Path, abi: str = "mpich") -> list[Constant]:
    constants = []
    section = ""
    for number, line in logical_lines(path):
        if line.startswith("["):
            section = line.strip("[]")
        elif match := re.fullmatch(r'(\w+) (\S+) (\S+)(?: "(.*)")?', line):
            if (value := match[2 + ABIS.index(abi)]) != "-":
                constants.append(Constant(match[1], section, value, match[4] or ""))
        else:
            raise TableError(f"{path}:{number}: a constant is of the form 'NAME value value \"meaning\"'")
    return constants
