"""Every name that a release gave to programs is still there. Only add to tests/interface."""

import itertools

import pytest
from harness import BUILD, CPUS, ROOT, need, run
from interface import interface


def released(name):
    lines = (ROOT / "tests/interface" / name).read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def test_symbols_options_variables_python_names_and_json_keys():
    need(len(CPUS) >= 2, "two CPUs")
    assert sorted(set(released("names.txt")) - interface()) == []


def use_of(number, kind, scope, *names):
    """C++ that compiles only if the names are declared."""
    if kind == "fields":  # In their order, which aggregate initialisation depends on.
        return f"auto value{number} = {scope}{{{', '.join(f'.{name} = {{}}' for name in names)}}};"
    if kind == "macros":
        return "".join(f"#ifndef {name}\n#error {name} is gone\n#endif\n" for name in names)
    uses = "".join(f"using {scope.rstrip(':')}::{name};" for name in names)
    opening = f"struct Use{number} : {scope}" if kind == "members" else f"namespace use{number}"
    return f"{opening} {{ {uses} }};"


HEADERS = {
    header: [line.split()[1:] for line in lines]
    for header, lines in itertools.groupby(released("headers.txt"), lambda line: line.split()[0])
}


@pytest.mark.parametrize("header", HEADERS)
def test_a_header_declares_what_it_did(header):
    uses = [use_of(number, *line) for number, line in enumerate(HEADERS[header])]
    source = "\n".join([f"#include <rankbind/{header}>", *uses])
    include = f"-I{ROOT}/libbind/include"
    run("g++", "-std=c++20", "-fsyntax-only", include, "-xc++", "-", stdin=source).ok()


@pytest.mark.parametrize("name", released("inputs.txt"))
def test_a_variable_that_users_set_is_still_read(name):
    assert name.encode() + b"\0" in (BUILD / "bin/rankbind").read_bytes()
