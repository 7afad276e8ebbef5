"""The includes of src/, in C and in GLSL, keep to the layers of docs/architecture.md."""

import graphlib
import re
import unittest
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "src"

# From the bottom up. Each uses only those before it.
LAYERS = [
    *("base", "abi", "gpu", "kernel", "cases", "ops", "select", "compile"),
    *("runtime", "debug", "plugin", "check", "report", "cli"),
]
MEETING_POINT = "ops/matmul/matmul.h"
PRIVATE_HEADERS = {"ggml-impl.h", "ggml-backend-impl.h"}


def read_sources():
    paths = (path for path in SOURCE.rglob("*") if path.suffix in (".c", ".h", ".comp", ".glsl"))
    return {path.relative_to(SOURCE).as_posix(): path.read_text() for path in paths}


def includes(name, sources):
    """Those of src/ by their paths there, and any other as it is written."""
    for written in re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', sources[name], re.MULTILINE):
        beside = (SOURCE / name).parent.joinpath(written).resolve()
        yield beside.relative_to(SOURCE.resolve()).as_posix() if beside.exists() else written


def edges(sources):
    return [(name, other) for name in sources for other in includes(name, sources) if other in sources]


def layer_of(name):
    return LAYERS.index(name.split("/")[0])


def family_of(name):
    parts = name.split("/")
    return parts[1] if parts[0] == "ops" and len(parts) > 2 else None


def upward_includes(sources):
    return [(name, other) for name, other in edges(sources) if layer_of(other) > layer_of(name)]


def includes_between_families(sources):
    return [
        (name, other)
        for name, other in edges(sources)
        if family_of(name) and family_of(other) not in (None, family_of(name)) and other != MEETING_POINT
    ]


def find_cycle(pairs):
    sorter = graphlib.TopologicalSorter()
    for first, second in pairs:
        if first != second:
            sorter.add(first, second)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def cycles(sources):
    """Among files, and among families."""
    families = [(family_of(name), family_of(other)) for name, other in edges(sources)]
    return find_cycle(edges(sources)) + find_cycle(pair for pair in families if all(pair))


def private_includes(sources):
    return [
        name
        for name in sources
        if not name.startswith("plugin/")
        and PRIVATE_HEADERS & {Path(h).name for h in includes(name, sources)}
    ]


def uses_of_op_numbers(sources):
    return [
        (name, constant)
        for name, text in sources.items()
        if layer_of(name) < LAYERS.index("plugin")
        for constant in sorted(set(re.findall(r"\bGGML_(?:UNARY_|GLU_)?OP_\w+", text)))
    ]


def loose_files_among_families(sources):
    lists = {"ops/op_list.h", "ops/fusion_list.h", "ops/table.h", "ops/table.c"}
    return [name for name in sources if name.startswith("ops/") and not family_of(name) and name not in lists]


# Each rule, with files that break it.
RULES = {
    upward_includes: {"gpu/a.c": '#include "compile/plan.h"'},
    includes_between_families: {"ops/a/a.comp": '#include "ops/b/b.glsl"', "ops/b/b.glsl": ""},
    cycles: {"gpu/a.h": '#include "gpu/b.h"', "gpu/b.h": '#include "gpu/a.h"'},
    private_includes: {"runtime/a.c": "#include <ggml-impl.h>"},
    uses_of_op_numbers: {"compile/a.c": "GGML_OP_ADD"},
    loose_files_among_families: {"ops/a.c": ""},
}


class Layers(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        self.sources = read_sources()

    def test_every_folder_is_a_layer(self):
        self.assertEqual({name.split("/")[0] for name in self.sources}, set(LAYERS))

    def test_the_sources_keep_every_rule(self):
        for rule in RULES:
            with self.subTest(rule.__name__):
                self.assertEqual(rule(self.sources), [])

    def test_every_rule_notices_a_breach(self):
        for rule, planted in RULES.items():
            with self.subTest(rule.__name__):
                self.assertNotEqual(rule(self.sources | planted), rule(self.sources))


if __name__ == "__main__":
    unittest.main()
