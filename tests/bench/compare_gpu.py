#!/usr/bin/env python3
"""Take the standard run of docs/performance.md with Strata and with llama.cpp, one after the other.

    python3 make_model.py /dev/shm/m.gguf
    python3 compare_gpu.py build/bin/strata llama-server /dev/shm/m.gguf

No one configuration of llama.cpp is its best at everything, so it runs once for each --peer-flags, and each of its
figures is the best of those runs that kept within 3 % of the VRAM cap. A run with -np 1 serves no clients at once, so
it is not asked to. One that does not start is left out.
Strata runs once. It prints each run to stderr, and then one JSON line.
"""

import argparse
import itertools
import json
import math
import shlex
import subprocess
import sys
from pathlib import Path

from servers import serving

Figures = dict[str, float]  # by measure.py's names

CONTEXT = "40960"
PEER_BASE = "-ngl 99 -lm none -fa on -ctk q8_0 -ctv q8_0 -t 8"
PEER_EXPERTS_IN_RAM = "-ncmoe 48"
# Its best for decoding, short prompts, long prompts and four clients, with preset iq3_s in 12,288 MiB.
PEER_CONFIGURATIONS = [
    "-np 1 --moe-cache-mib 5650 -ub 2048 -bs",
    "-np 1 --moe-cache-mib 5650 -ub 2048 -bs --moe-cache-cpu-share 0.25",
    "-np 1 -b 8192 -ub 8192",
    "-np 4 -kvu --moe-cache-mib 5300",
]
PEER_CONFIGURATIONS_WITHOUT_CAP = ["-np 1 -bs", "-np 1 --spec-type draft-mtp --spec-draft-n-max 3"]
PEER_CAP_ALLOWANCE = 1.03  # in its favour: it has no flag for a cap


def measure(command: list[str], arguments: argparse.Namespace) -> Figures:
    with serving(["taskset", "-c", arguments.server_cores, *command]) as server:
        client = ["taskset", "-c", arguments.client_core, sys.executable, str(Path(__file__).with_name("measure.py"))]
        client += ["--port", str(server.port), *shlex.split(arguments.measure_flags)]
        if ("-np", "1") in itertools.pairwise(command):
            client += ["--clients", "1"]
        figures: Figures = json.loads(subprocess.check_output(client))
    del figures["label"]
    figures["ready_s"] = round(figures["ready_s"] + server.start_s, 2)
    print(shlex.join(command), json.dumps(figures), file=sys.stderr, flush=True)
    return figures


def is_time(name: str) -> bool:
    return name.endswith("_s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("strata", help="the strata program")
    parser.add_argument("peer", help="llama.cpp's llama-server")
    parser.add_argument("model")
    parser.add_argument("--vram-mib", type=int, default=12288, help="0 for no cap")
    parser.add_argument("--server-cores", default="0-7")
    parser.add_argument("--client-core", default="15")
    parser.add_argument("--measure-flags", default="--clients 4 --agent")
    parser.add_argument("--peer-flags", action="append", help="as in --peer-flags='-ub 1024'; repeatable")
    arguments = parser.parse_args()

    strata = [arguments.strata, "serve", arguments.model, "--no-learn-profile", "--max-context", CONTEXT]
    peer = [arguments.peer, "-m", arguments.model, "-c", CONTEXT, *PEER_BASE.split()]
    if arguments.vram_mib:
        strata += ["--device-memory-mib", str(arguments.vram_mib)]
        peer += PEER_EXPERTS_IN_RAM.split()
    ours = measure(strata, arguments)
    usual = PEER_CONFIGURATIONS if arguments.vram_mib else PEER_CONFIGURATIONS_WITHOUT_CAP
    trials = []
    for flags in arguments.peer_flags or usual:
        try:
            trials.append(measure(peer + shlex.split(flags), arguments))
        except SystemExit as failure:
            print(failure, file=sys.stderr)
    most_mib = PEER_CAP_ALLOWANCE * arguments.vram_mib or math.inf
    trials = [trial for trial in trials if trial.get("peak_vram_mib", 0) <= most_mib]
    if not trials:
        sys.exit(f"llama.cpp failed or took over {arguments.vram_mib} MiB in every run; give other --peer-flags")

    results = {name: [trial[name] for trial in trials if name in trial] for name in ours if name != "peak_vram_mib"}
    theirs = {name: (min if is_time(name) else max)(values) for name, values in results.items() if values}
    ratios = {name: round((ours[name] / theirs[name]) ** (-1 if is_time(name) else 1), 2) for name in theirs}
    print(json.dumps({"strata": ours, "llama.cpp": theirs, "ratio": ratios}))


if __name__ == "__main__":
    main()
