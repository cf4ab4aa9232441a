#!/usr/bin/env python3
"""Turns text files into the C array that metric-files.h declares: embed.py OUT ROOT FILE..."""

import json
import sys
from pathlib import Path


def entry(root: Path, path: Path) -> str:
    # For ASCII, a JSON string is a C string too.
    lines = path.read_text(encoding="ascii").splitlines(keepends=True)
    text = "\n".join(json.dumps(line.lstrip(" ")) for line in lines)
    return f'{{"{path.relative_to(root)}",\n{text}}},\n'


def main() -> None:
    out, root, *paths = (Path(argument).resolve() for argument in sys.argv[1:])
    entries = "".join(entry(root, path) for path in sorted(paths))
    out.write_text('#include "config/metric-files.h"\n\n'
                   f"const EmbeddedFile embedded_files[] = {{\n{entries}{{}}}};\n")


if __name__ == "__main__":
    main()
