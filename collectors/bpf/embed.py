#!/usr/bin/python3
"""Writes a C file that holds a BPF object: embed.py NAME OBJECT OUTPUT."""

import sys
from pathlib import Path


def main(name: str, source: str, output: str) -> None:
    data = ",".join(str(byte) for byte in Path(source).read_bytes())
    Path(output).write_text(
        '#include "collectors/bpf/program.h"\n'
        f"static const uint8_t bytes[] __attribute__((aligned(8))) = {{{data}}};\n"
        f"const ProgramImage {name} = {{bytes, sizeof(bytes)}};\n"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
