"""The programs that are profiled."""

import sys
from pathlib import Path

from .meter import Command, compile_c

HERE = Path(__file__).parent
FUNCTIONS = 4000
FUNCTION = """
static uint64_t function_{n}(const uint16_t *path, uint64_t value)
{{
    if (*path != PATH_END)
        return functions[*path](path + 1, value + {n}) ^ value;
    for (int i = 0; i < 1000; i++) {{
        value *= {odd};
        value ^= value >> 29;
    }}
    return value;
}}
"""
SCRIPT = """
import ast, difflib, json, time, _pydecimal
text = open(_pydecimal.__file__).read()
while time.process_time() < {seconds}:
    tree = ast.parse(text)
    json.loads(json.dumps(ast.dump(tree).split()))
    list(difflib.unified_diff(text.splitlines(), ast.unparse(tree).splitlines()))
"""


def source(folder: Path) -> Path:
    path = folder / "functions.c"
    if not path.exists():
        numbers = range(FUNCTIONS)
        path.write_text('#include "paths.h"\n'
                        + "".join(FUNCTION.format(n=n, odd=2 * n + 100_003) for n in numbers)
                        + f"const int function_count = {FUNCTIONS};\n"
                        + "function *const functions[] = {\n"
                        + "".join(f"\tfunction_{n},\n" for n in numbers) + "};\n")
    return path


def generated(folder: Path, frame_pointers: bool) -> Path:
    flag = "-fno-omit-frame-pointer" if frame_pointers else "-fomit-frame-pointer"
    return compile_c(folder / ("paths-fp" if frame_pointers else "paths"), "-O1", "-g", flag,
                     "-fno-shrink-wrap", "-pthread", f"-I{HERE}", HERE / "paths.c", source(folder),
                     "-lm")


def templates(folder: Path, seconds: float) -> Command:
    return [compile_c(folder / "templates", "-O2", "-g", HERE / "templates.cc", compiler="g++"),
            str(seconds)]


def gcc(folder: Path) -> Command:
    return ["gcc", "-O1", "-g", "-S", f"-I{HERE}", "-o", folder / "functions.s", source(folder)]


def python(seconds: float) -> Command:
    return [sys.executable, "-c", SCRIPT.format(seconds=seconds)]
