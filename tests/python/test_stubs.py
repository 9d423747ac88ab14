"""The type stubs declare what the extension defines, no more and no less."""

import ast
import re
from pathlib import Path

import pytest

import kiln
from kiln import _library

STUBS = {
    module: Path(kiln.__file__).with_name(f"{name}.pyi")
    for name, module in [("_core", kiln._core), ("ops", kiln.ops), ("_library", _library)]
}


def declarations(scope):
    """The classes and functions of a stub or of a class in one. Overloads share their parameters."""
    return {node.name: node for node in scope.body if isinstance(node, ast.ClassDef | ast.FunctionDef)}


def is_public(name):
    return not name.startswith("_")


def scopes():
    """Each module and public class, with its declaration."""
    for module, path in STUBS.items():
        stub = ast.parse(path.read_text())
        yield pytest.param(module, stub, id=path.stem)
        for name, node in declarations(stub).items():
            if isinstance(node, ast.ClassDef) and is_public(name):
                yield pytest.param(getattr(module, name), node, id=name)


def call_form(function):
    """A function's parameters without their types, as in "self, loop, axis=0"."""
    for parameter in ast.walk(function.args):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    return ast.unparse(function.args)


def native_call_forms(function):
    """The same for each overload of a nanobind function, whose signatures refer to defaults by number."""
    for signature, _, defaults in function.__nb_signature__:
        text = re.sub(r"\\=?(\d+)", lambda index, values=defaults: repr(values[int(index[1])]), signature)
        yield call_form(ast.parse(f"{text}: ...").body[0])


@pytest.mark.parametrize(("native", "stub"), list(scopes()))
def test_the_names_match(native, stub):
    defined = {name for name, value in vars(native).items() if not isinstance(value, type(kiln))}
    assert set(filter(is_public, declarations(stub))) == set(filter(is_public, defined))
    special = {name for name in declarations(stub) if name.startswith("__")}
    assert special <= defined


@pytest.mark.parametrize(("native", "stub"), list(scopes()))
def test_the_parameters_match(native, stub):
    for name, node in declarations(stub).items():
        if isinstance(node, ast.FunctionDef) and is_public(name):
            member = vars(native)[name]
            is_property = bool({"property", f"{name}.setter"} & set(map(ast.unparse, node.decorator_list)))
            assert is_property == isinstance(member, property), name
            assert is_property or set(native_call_forms(member)) == {call_form(node)}, name


def test_what_an_author_calls_has_a_docstring():
    members = [
        *(getattr(kiln, name) for name in kiln.__all__ if name not in ("Rule", "__version__")),
        *(value for value in vars(kiln.ops).values() if callable(value)),
        *(value for name, value in vars(kiln.Schedule).items() if is_public(name)),
    ]
    for member in members:
        is_native = hasattr(member, "__nb_signature__")
        docstring = member.__nb_signature__[0][1] if is_native else member.__doc__
        assert docstring, member
