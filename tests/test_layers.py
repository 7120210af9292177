"""Data flows one way: each part of `crowdgauge` imports only the parts listed before it."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    *("errors", "printable", "endpoint", "cores", "config", "quantities", "logs", "state"),
    *("decode", "sources", "report", "store", "watermarks", "refit", "tasks", "published"),
    *("analysis", "replicas", "simulation", "views", "runtime", "http", "onboarding", "cli"),
]


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def layer_of(path):
    return path.relative_to(ROOT).parts[2].removesuffix(".py")


def test_every_part_has_its_place():
    assert set(map(layer_of, ROOT.glob("stream/crowdgauge/**/*.py"))) == {"__init__", *LAYERS}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_part_imports_none_that_comes_after_it(layer):
    files = [path for path in ROOT.glob("stream/crowdgauge/**/*.py") if layer_of(path) == layer]
    used = {name[1] for path in files for name in imported_by(path) if name[0] == "crowdgauge"}
    assert used <= set(LAYERS[: LAYERS.index(layer) + 1])


def test_no_private_name_of_kafka_python_is_used():
    """Any of its releases may change those, and its network layer stays in the one file."""
    for path in ROOT.glob("stream/crowdgauge/**/*.py"):
        if imports := [name for name in imported_by(path) if name[0] == "kafka"]:
            on_others = [
                node.attr
                for node in ast.walk(ast.parse(path.read_text()))
                if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") != "self"
            ]
            names = {*on_others, *(part for name in imports for part in name)}
            assert {n for n in names if n[0] == "_" != n[1]} <= {"_replace"}, path
            sockets = any(name[1] == "net" and name[2] != "sasl" for name in imports)
            assert sockets == (path.name == "connections.py"), path
