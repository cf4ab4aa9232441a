"""Prints results as the rows of a Markdown table, each as soon as it is known."""

UNITS = {"ms/s": 1e3, "ms": 1e3, "s": 1, "µs": 1e6, "B": 1, "kB": 1 / 1024, "MB": 1 / 1024**2,
         "%": 100}

missed: list[str] = []


def show(value: float, unit: str) -> str:
    scaled = value * UNITS[unit]
    return f"{scaled:.0f} {unit}" if scaled >= 100 else f"{scaled:.3g} {unit}"


def heading() -> None:
    print("| Work | tacho | Beside | Ratio | Target | |\n|---|---|---|---|---|---|", flush=True)


def row(work: str, ours: str, beside: str = "", ratio: str = "", target: str = "",
        met: bool | None = None) -> None:
    verdict = {None: "", True: "met", False: "**missed**"}[met]
    if met is False:
        missed.append(work)
    print(f"| {work} | {ours} | {beside} | {ratio} | {target} | {verdict} |", flush=True)


def fraction(ratio: float) -> str:
    return f"1/{1 / ratio:.3g}" if 0 < ratio < 0.9 else f"{ratio:.3g}x"


def compare(work: str, unit: str, ours: float, peers: dict[str, float],
            target: float | None = None) -> None:
    """The target is a ratio to the best of the peers."""
    ratio = ours / min(peers.values())
    beside = ", ".join(f"{name}: {show(value, unit)}" for name, value in peers.items())
    row(work, show(ours, unit), beside, fraction(ratio), fraction(target) if target else "",
        ratio <= target if target else None)


def same_counts(work: str, ours: float, peers: dict[str, float]) -> None:
    """A comparison means something only if both sides took the same samples."""
    if any(abs(ours / count - 1) > 0.02 for count in peers.values()):
        beside = ", ".join(f"{name}: {count:.0f}" for name, count in peers.items())
        row(f"{work}: samples", f"{ours:.0f}", beside, "", "within 2%", False)
