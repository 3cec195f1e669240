"""Checks the direction of the imports in src/, or in the directory that is named.

- A top-level module uses only those that lib.rs declares above it.
- No kind in kinds/ uses another.
- No files use each other in a circle.
- Outside kinds/, few files name a family or Jaccard, in the Python package either.

A name counts as a use of the file that defines it, whichever modules re-export it. Re-exporting is no use.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

Name = tuple[str, ...]

COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\bb?r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL
)
USE = re.compile(r"(\bpub(?:\([^)]*\))? )?\buse\s+([^;<]+);")
PATH = re.compile(r"(?<![\w.])(?<!::)\w+(?:::\w+)*")
INLINE_MODULE = re.compile(r"^(?:pub )?mod \w+ \{$.*?^\}$", re.DOTALL | re.MULTILINE)
# A type, as it is declared plainly or through `named!`.
TYPE = re.compile(r"(?<=\bstruct )\w+|(?<=\benum )\w+|\w+(?= as +\{)")
FAMILY = re.compile("voronoi|hyperplane|sphere|pstable|minhash|majority|jaccard", re.IGNORECASE)
MOST_FILES_WITH_FAMILIES = 8


@dataclass
class Module:
    file: str
    imports: dict[str, Name] = field(default_factory=dict)
    """The path that each imported name stands for."""
    mentions: set[Name] = field(default_factory=set)
    types: set[str] = field(default_factory=set)


def flatten(tree: str) -> Iterator[tuple[str, Name]]:
    """The names that a `use` declares, each with its path."""
    while group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        items = (group[1] + item.strip() for item in group[2].split(",") if item.strip())
        tree = tree[: group.start()] + ",".join(items) + tree[group.end() :]
    for item in tree.split(","):
        path, _, alias = item.strip().partition(" as ")
        name = tuple(path.removesuffix("::self").split("::"))
        yield alias or name[-1], name


def parse(file: str, text: str) -> Module:
    module = Module(file)
    code = COMMENT_OR_LITERAL.sub("", text)
    module.types = set(TYPE.findall(code))
    # An inline module counts as part of its file.
    code = INLINE_MODULE.sub(lambda inline: re.sub(r"(?<!::)\bsuper::", "self::", inline[0]), code)
    for is_public, tree in USE.findall(code):
        for alias, path in flatten(tree):
            if path != ("self", alias) and (is_public or alias != "*"):
                module.imports[alias] = path
            if not is_public:
                module.mentions.add(path)
    for path in PATH.findall(USE.sub("", code)):
        if "::" in path or path in module.imports:
            module.mentions.add(tuple(path.split("::")))
    return module


def resolve(modules: dict[Name, Module], here: Name, path: Name) -> Name:
    """The module that defines `path`. For a local name, or one from another crate, that is `here`."""
    if not path:
        return here
    first, rest = path[0], path[1:]
    if first in ("crate", "lshdb"):
        return resolve(modules, (), rest)
    if first in ("self", "super"):
        return resolve(modules, here if first == "self" else here[:-1], rest)
    if (*here, first) in modules and (rest or first not in modules[here].imports):
        return resolve(modules, (*here, first), rest)
    imported = modules[here].imports.get(first)
    if not imported and (glob := modules[here].imports.get("*")):
        provider = resolve(modules, here, glob[:-1])
        is_provided = first in modules[provider].imports or first in modules[provider].types
        return resolve(modules, provider, path) if is_provided else here
    return resolve(modules, here, imported + rest) if imported and imported[0] != first else here


def shortest_circle(uses: dict[str, dict[str, set[str]]]) -> list[str]:
    """Files that each use the next, and of which the last is the first. It is empty if there is no circle."""
    routes = [[file] for file in uses]
    reached = set()
    # The list grows as it is read, so this searches breadth first from every file at once.
    for route in routes:
        for used in uses.get(route[-1], ()):
            if used == route[0]:
                return [*route, used]
            if (route[0], used) not in reached:
                reached.add((route[0], used))
                routes.append([*route, used])
    return []


def violations(source: Path) -> Iterator[str]:
    modules = {}
    for file in sorted(source.rglob("*.rs")):
        relative = file.relative_to(source)
        name = relative.parent.parts if file.name in ("lib.rs", "mod.rs") else relative.with_suffix("").parts
        modules[name] = parse(relative.as_posix(), file.read_text(encoding="utf-8"))
    modules.pop(("main",), None)
    layers = re.findall(r"^(?:pub )?mod (\w+);", (source / "lib.rs").read_text(encoding="utf-8"), re.MULTILINE)
    kinds = {("kinds", folder.parent.name) for folder in source.glob("kinds/*/mod.rs")} - {("kinds", "shared")}

    # For each file, the files that it uses, and the names that it takes from each.
    uses: dict[str, dict[str, set[str]]] = {}
    for name, module in modules.items():
        # A re-export from a layer below, or from another kind, is as wrong as a use.
        for path in sorted(module.mentions | set(module.imports.values())) if name else []:
            used = resolve(modules, name, path)
            what = f"{module.file} uses {'::'.join(path)} of {modules[used].file}"
            if used and layers.index(used[0]) > layers.index(name[0]):
                yield f"{what}, which lib.rs declares below it"
            if name[:2] in kinds and used[:2] in kinds and used[:2] != name[:2]:
                yield f"{what}, which is another kind"
            # Importing a module is no use of it until something in it is named.
            if path in module.mentions and used != name and used[-1:] != path[-1:]:
                uses.setdefault(module.file, {}).setdefault(modules[used].file, set()).add(path[-1])
    while circle := shortest_circle(uses):
        steps = (f"{user} uses {', '.join(sorted(uses[user][used]))} of {used}" for user, used in pairwise(circle))
        yield "a circle: " + "; ".join(steps)
        for user, following in pairwise(circle):
            del uses[user][following]


def scattered_families(source: Path) -> Iterator[str]:
    """A new kind should mean few edits outside its folder. Others ask the `Kind`, `Metric` or `RowKind`."""
    patterns = [f"{source.name}/**/*.rs", "python/src/*.rs", "python/lshdb/**/*.py", "python/lshdb/*.pyi"]
    files = (file for pattern in patterns for file in source.parent.glob(pattern))
    outside = (file for file in files if not file.is_relative_to(source / "kinds"))
    naming = sorted(str(file) for file in outside if FAMILY.search(file.read_text(encoding="utf-8")))
    if len(naming) > MOST_FILES_WITH_FAMILIES:
        yield f"over {MOST_FILES_WITH_FAMILIES} files outside kinds/ name a family or Jaccard: {', '.join(naming)}"


if __name__ == "__main__":
    source = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent.parent / "src"
    sys.exit("\n".join([*violations(source), *scattered_families(source)]) or None)
