"""Where kernels are cached, and when they are compiled again."""

import importlib
import itertools
import os
import sys
from pathlib import Path

import numba
import pytest

import hearwhere.edge
from hearwhere.edge import kernel_cache

SOURCES = {
    "constant": "GAIN = 2\n",
    "callee": "from hearwhere.edge.jit import kernel\n"
    "from hearwhere.edge.trial_constant import (\n    GAIN,\n)\n"
    "@kernel\ndef scaled(x):\n    return GAIN * x\n",
    "caller": "from hearwhere.edge import trial_callee\n"
    "from hearwhere.edge.jit import kernel\n"
    "@kernel\ndef outer(x):\n    return trial_callee.scaled(x) + 1\n",
    "output": "from hearwhere.edge.trial_caller import outer\n",
}


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Imports some small modules as a new process would. Gives a result, and if it was compiled."""
    for name, text in SOURCES.items():
        (tmp_path / f"trial_{name}.py").write_text(text)
    monkeypatch.setattr(hearwhere.edge, "__path__", [*hearwhere.edge.__path__, str(tmp_path)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def start():
        for name in SOURCES:
            sys.modules.pop(f"hearwhere.edge.trial_{name}", None)
            vars(hearwhere.edge).pop(f"trial_{name}", None)
        for remembered in vars(kernel_cache).values():
            getattr(remembered, "cache_clear", int)()
        outer = importlib.import_module("hearwhere.edge.trial_output").outer
        return outer(10), bool(outer.stats.cache_misses)

    return start


def test_only_an_edit_that_bears_on_a_kernel_compiles_it_again(start, tmp_path):
    assert [start(), start()] == [(21, True), (21, False)]
    (tmp_path / "trial_output.py").write_text(SOURCES["output"] + "COLOUR = 'red'\n")
    assert start() == (21, False)
    (tmp_path / "trial_constant.py").write_text("GAIN = 3\n")
    assert [start(), start()] == [(31, True), (31, False)]


def test_a_damaged_file_is_rebuilt(start, tmp_path):
    spoilers = [
        lambda whole: b"",
        lambda whole: whole[: len(whole) // 2],
        lambda whole: whole[:200] + bytes(len(whole) - 201) + whole[-1:],
    ]
    start()
    for suffix, spoil in itertools.product(("nbi", "nbc"), spoilers):
        (path,) = tmp_path.rglob(f"*outer*.{suffix}")
        path.write_bytes(spoil(path.read_bytes()))
        assert [start(), start()] == [(21, True), (21, False)]


def test_a_host_programs_functions_are_cached_where_they_were(start, tmp_path):
    def cache_path():
        return numba.njit(cache=True)(lambda: 1).stats.cache_path

    before = cache_path()
    start()
    assert cache_path() == before and Path(before).parent == tmp_path / "cache"


def test_old_folders_go_and_nothing_else_does(start, tmp_path):
    root = tmp_path / "cache/hearwhere"
    old = [root / f"hearwhere.edge.gone-{age:08x}" for age in range(210)]
    for age, folder in enumerate([*old, root / "engines"]):
        (folder / "inside").mkdir(parents=True)
        os.utime(folder, (0, 4e9 - age))  # later than now, as after a boot with no clock
    assert [start(), start()] == [(21, True), (21, False)]
    assert [folder.exists() for folder in old] == [True] * 200 + [False] * 10
    assert (root / "engines").exists()


def test_kernels_run_with_nowhere_to_keep_them(start, monkeypatch, caplog):
    monkeypatch.setattr(os, "access", lambda *arguments: False)
    assert [start(), start()] == [(21, True), (21, True)]
    assert "Set NUMBA_CACHE_DIR" in caplog.text


def test_the_checksum_covers_what_an_independent_import_graph_finds():
    grimp = pytest.importorskip("grimp")
    graph = grimp.build_graph("hearwhere.edge", exclude_type_checking_imports=True, cache_dir=None)
    modules = graph.find_modules_that_directly_import("hearwhere.edge.jit")
    assert len(modules) > 10
    for module in modules:
        importlib.import_module(module)
        covered = kernel_cache.imported_modules(module)
        exempt = covered | {kernel_cache.__name__}
        for importer in covered:
            lines = Path(sys.modules[importer].__file__).read_text().splitlines()
            for imported in graph.find_modules_directly_imported_by(importer) - exempt:
                # What a function imports for itself cannot reach a kernel.
                details = graph.get_import_details(importer=importer, imported=imported)
                assert all(lines[one["line_number"] - 1].startswith(" ") for one in details)
        assert not [name for name in covered if name.split(".")[2:3] in (["cli"], ["outputs"])]
