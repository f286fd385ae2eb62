"""The rules of the source tree that neither the compiler nor the linker enforces."""

import collections
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCES = {str(path.relative_to(ROOT)): path.read_text()
           for top in ("src", "cmd", "include") for path in sorted((ROOT / top).rglob("*.[ch]"))}
CODE = {path: re.sub(r'/\*.*?\*/|"(?:\\.|[^"\\\n])*"', "", text, flags=re.S)
        for path, text in SOURCES.items()}

# What may name x86 outside src/arch: Xen's x86 interfaces, Linux's x86 formats, and the PMU.
X86_BY_NATURE = r"(src|include/xprof)/arch/|src/xen/xenoprof/|.*(x86|i386|/orc)[^/]*$"
X86_FACT = (r"\b(?:EM_(?:X86_64|386)|R_(?:X86_64|386)_\w+|PERF_REG_X86\w+|CS_ARCH_X86|X86_64_\w+|"
            r"__(?:get_)?cpuid\w*|__builtin_cpu_is|0xffff[0-9a-f]{9}000)\b")


def folder_of(path):
    return re.match(r"(?:src/|include/xprof/)?(\w+)", path)[1]


def usable_folders():
    """What each folder may use, directly or not, as CMakeLists.txt tells the linker."""
    usable = collections.defaultdict(set)
    for name, rest in re.findall(r"xprof_folder\((\w+) ([^)]*)\)",
                                 (ROOT / "CMakeLists.txt").read_text()):
        usable[name] |= {name}.union(*(usable[used] for used in re.findall(r"xprof_(\w+)", rest)))
    return {**usable, "cmd": set(usable)}


def test_each_file_opens_with_a_line_on_its_job():
    assert len(SOURCES) > 300
    assert [path for path, text in SOURCES.items() if not text.startswith("/*")] == []


def test_no_tag_is_defined_twice():
    places = collections.defaultdict(list)
    for path, code in CODE.items():
        for tag in re.findall(r"\b(?:struct|union|enum) (\w+) \{", code):
            places[tag].append(path)
    assert places["arch"] == ["include/xprof/arch/arch.h"]
    assert {tag: paths for tag, paths in places.items() if len(paths) > 1} == {}


def test_no_include_points_up_the_layers():
    usable = usable_folders()
    assert usable["stream"] == {"stream", "arch", "base"}
    assert [(path, header) for path, text in SOURCES.items()
            for header, folder in re.findall(r"#include [<\"](xprof/(\w+)/.*|\.\./.*)[>\"]", text)
            if folder not in usable[folder_of(path)]] == []


def test_a_header_is_in_the_folder_that_offers_it():
    signature = r"^(?!static|typedef|extern)[A-Za-z][^;{}()=#]*?\b([a-z]\w+)\([^;{}]*\)"
    defined = {name: folder_of(path) for path, code in CODE.items() if path.endswith(".c")
               for name in re.findall(signature + r"\n\{", code, re.M)}
    declared = [(path, name) for path, code in CODE.items() if path.startswith("include/")
                for name in re.findall(signature + ";", code, re.M) if name in defined]
    assert len(declared) > 200
    assert [(path, name) for path, name in declared if defined[name] != folder_of(path)] == []


def test_facts_about_x86_stay_in_their_own_files():
    assert re.search(X86_FACT, CODE["src/arch/x86_64.c"])
    assert [(path, fact) for path, code in CODE.items() if not re.match(X86_BY_NATURE, path)
            for fact in re.findall(X86_FACT, code)] == []
