"""Runs clang-tidy on the given files, from the repository's root.

clang-tidy spends its time in headers, so the sources that share a folder and flags are checked as one unit. A clean
unit is remembered under a hash of its flags, the configuration and every file that it reads.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

ROOT = Path.cwd()
# Only the vendors' own compilers can parse these.
VENDOR_FOLDERS = ("plugins/cuda/", "plugins/hip/", "plugins/gpu/driver/host_pass.hpp")
# Debian 12's own cannot parse the C++ library that the build for Windows has. This one takes Catch2's macros for
# chained comparisons.
WINDOWS_TOOL = ("clang-tidy-19", "--header-filter=/platform/windows/", "--checks=-bugprone-chained-comparison")
DEFINES_MAIN = re.compile(r"^int main\(", re.MULTILINE)
INCLUDED = re.compile(r'^#include "(.+)"', re.MULTILINE)
FINDING_START = re.compile(r"^(?=\S+:\d+:\d+: (?:error|warning):)", re.MULTILINE)


@dataclass
class Unit:
    compiler: str
    flags: tuple[str, ...]
    sources: list[Path] = field(default_factory=list)
    inputs: list[Path] = field(default_factory=list)  # the sources and all that they include

    def __str__(self) -> str:
        first, count = self.sources[0], len(self.sources)
        return str(first) if count == 1 else f"{os.path.commonpath(self.sources)} ({count} files)"

    def text(self) -> str:
        return "".join(f'#include "{ROOT / source}"  // NOLINT\n' for source in self.sources)

    def language(self) -> str:
        return "c" if self.sources[0].suffix == ".c" else "c++"


def from_root(path: Path) -> Path:
    path = Path(os.path.normpath(path))
    return path.relative_to(ROOT) if path.is_relative_to(ROOT) else path


def parsing_flags(arguments: list[str]) -> tuple[str, ...]:
    """The flags of a compile command that ends in `-o OBJECT -c SOURCE`, less warnings, which the build reports."""
    return tuple(flag for flag in arguments[1 : arguments.index("-o")] if not flag.startswith("-W"))


def read_commands(build: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each source with its compile command. The files of one of CMake's unity batches have the batch's."""
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        file = Path(entry["file"])
        sources = INCLUDED.findall(file.read_text(encoding="utf-8")) if file.parent.name == "Unity" else [file]
        for source in sources:
            yield from_root(Path(source)), shlex.split(entry["command"])


def read_units(build: Path) -> list[Unit]:
    units: dict[tuple[object, ...], Unit] = {}
    for source, arguments in read_commands(build):
        by_vendor = Path(arguments[0]).name in ("nvcc", "hipcc") or str(source).startswith(VENDOR_FOLDERS)
        if by_vendor or source.suffix == ".rc" or source.is_absolute() or source.is_relative_to(build):
            continue
        flags = parsing_flags(arguments)
        target = arguments[arguments.index("-o") + 1].partition(".dir/")[0]
        apart = DEFINES_MAIN.search(source.read_text(encoding="utf-8"))
        key = (source, flags) if apart else (target, source.parts[:2], source.suffix, flags)
        units.setdefault(key, Unit(arguments[0], flags)).sources.append(source)
    return list(units.values())


def find_inputs(unit: Unit) -> None:
    command = [unit.compiler, *unit.flags, "-M", "-MG", "-x", unit.language(), "-"]
    rule = subprocess.run(command, input=unit.text(), stdout=subprocess.PIPE, text=True, check=False).stdout
    included = [from_root(Path(name)) for name in shlex.split(rule.replace("\\\n", ""))[1:]]
    unit.inputs = sorted({*unit.sources, *included})


@cache
def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else "missing"


def unit_digest(unit: Unit, tool_version: str) -> str:
    """The same in every checkout of the same files."""
    files = [f"{path} {file_digest(path)}" for path in [Path(".clang-tidy"), Path(__file__), *unit.inputs]]
    description = "\n".join([tool_version, *unit.flags, unit.text(), *files])
    return hashlib.sha256(description.replace(str(ROOT), "").encode()).hexdigest()


def check(unit: Unit, stamp: Path, build: Path, tool: tuple[str, ...]) -> list[str]:
    """Returns the unit's findings."""
    if stamp.exists():
        return []
    start = time.monotonic()
    unity = build / f"clang-tidy-{stamp.name[:16]}{unit.sources[0].suffix}"
    unity.write_text(unit.text(), encoding="utf-8")
    command = [*tool, "--quiet", "--config-file=.clang-tidy", str(unity), "--", *unit.flags, "-w"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    unity.unlink()
    print(f"{time.monotonic() - start:5.1f} s  {unit}{'  FAILED' if result.returncode else ''}", file=sys.stderr)
    if result.returncode == 0:
        stamp.touch()
        return []
    report = result.stdout or f"{unit}: clang-tidy ended with status {result.returncode}\n{result.stderr}"
    return [finding for finding in FINDING_START.split(report.replace(f"{ROOT}/", "")) if finding]


def choose_units(units: list[Unit], files: set[Path], pool: ThreadPoolExecutor) -> tuple[list[Unit], set[Path]]:
    """The units that cover `files`, and the files that none covers."""
    chosen = [unit for unit in units if files.intersection(unit.sources)]
    list(pool.map(find_inputs, chosen))
    uncovered = files.difference(*(unit.inputs for unit in chosen))
    for unit in units:
        if uncovered and unit not in chosen:
            find_inputs(unit)
            if uncovered.intersection(unit.inputs):
                chosen.append(unit)
                uncovered.difference_update(unit.inputs)
    return chosen, uncovered


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="a configured build folder")
    parser.add_argument("--cache", type=Path, required=True, help="where clean units are remembered")
    parser.add_argument("--windows", action="store_true", help="check the files in folders of that name, and no others")
    parser.add_argument("files", nargs="+")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    files = {Path(name) for name in options.files if not name.startswith(VENDOR_FOLDERS)}
    files = {path for path in files if ("windows" in path.parts) == options.windows}
    tool = WINDOWS_TOOL if options.windows else ("clang-tidy",)
    tool_version = subprocess.check_output([tool[0], "--version"], text=True).partition("Host CPU")[0]

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        units = read_units(options.build)
        for unit in units if options.windows else []:
            unit.sources = [source for source in unit.sources if source in files]
        units, uncovered = choose_units([unit for unit in units if unit.sources], files, pool)
        units.sort(key=lambda unit: -len(unit.inputs))  # the slowest first
        reports = pool.map(lambda u: check(u, options.cache / unit_digest(u, tool_version), options.build, tool), units)
        findings = sorted({finding for report in reports for finding in report})
    findings += [f"{path}: no target compiles or includes it, so it cannot be checked" for path in sorted(uncovered)]
    for finding in findings:
        print(finding.rstrip())
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
