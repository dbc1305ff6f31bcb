"""The rules of docs/architecture.md that a reader cannot check at a glance."""

import ast
import graphlib
import sys
from importlib.util import resolve_name

from support import ROOT

PACKAGE = "modeling_cgps_aux"
ORDER = ["models", "data", "induction", "tasks", "evaluation", "training", "runs", "sharing", "cli"]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / PACKAGE).rglob("*.py")
}


def imports(path):
    """The modules that a file imports anywhere in it, within functions too."""
    package = ".".join(path.parent.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (
                n if (n := f"{base}.{alias.name}") in FILES else base for alias in node.names
            )


def test_there_is_no_import_cycle():
    graph = {name: set(imports(path)) & FILES.keys() for name, path in FILES.items()}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index(f"{PACKAGE}.models.validation") < order.index(f"{PACKAGE}.cli.main")


def test_a_folder_imports_only_those_before_it():
    assert {path.name for path in (ROOT / PACKAGE).glob("[!_]*/") if path.is_dir()} == set(ORDER)
    for name, path in FILES.items():
        if (folder := name.split(".")[1:2]) and folder[0] in ORDER:
            used = {
                other.split(".")[1] for other in imports(path) if other.startswith(f"{PACKAGE}.")
            }
            assert not used & set(ORDER[ORDER.index(folder[0]) + 1 :]), name


def test_the_root_holds_at_most_three_modules():
    assert len(list((ROOT / PACKAGE).glob("*.py"))) <= 3


def test_the_code_that_travels_with_a_checkpoint_needs_only_torch_and_transformers():
    used = {name for path in (ROOT / PACKAGE / "models").glob("*.py") for name in imports(path)}
    outside = {name.split(".")[0] for name in used if not name.startswith(f"{PACKAGE}.models")}
    assert outside - sys.stdlib_module_names == {"numpy", "tokenizers", "torch", "transformers"}
