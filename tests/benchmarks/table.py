"""The lines of the Markdown table."""

COLUMNS = ("teamster", "claude-agent-sdk", "agent-client-protocol", "openai-codex", "bare loop")


def _cells(*cells):
    return f"| {' | '.join(cells)} |"


HEADER = _cells("Measure", "Wire", *COLUMNS, "Ratio", "Target", "Result") + "\n" + "|---" * (len(COLUMNS) + 5) + "|"


def number(value):
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}" if abs(value) >= 0.01 else f"{round(value, 4):g}"


def line(measure, wire, figures, ratio=None, target="", met=None):
    """`figures` are by column."""
    shown = (number(figures[column]) if column in figures else "" for column in COLUMNS)
    result = "" if met is None else "met" if met else "**missed**"
    return _cells(measure, wire, *shown, "" if ratio is None else number(ratio), target, result)


def by_wire(medians):
    wires = {}
    for client, figure in medians.items():
        wires.setdefault(client.wire, {})[client.column] = figure
    return wires.items()


def against_peer(measure, medians, limits):
    """A line for each wire. `limits` has the highest ratio to the peer, as written ("1/3"), for wires with a target."""
    for wire, figures in by_wire(medians):
        peer = next((figure for client, figure in medians.items() if client.wire == wire and client.is_peer), None)
        ratio = figures["teamster"] / peer if peer else None
        if ratio is None or wire not in limits:
            yield line(measure, wire, figures, ratio)
        else:
            top, _, bottom = limits[wire].partition("/")
            met = ratio <= float(top) / float(bottom or 1)
            yield line(measure, wire, figures, ratio, f"ratio ≤ {limits[wire]}", met)


def against_bare_loop(measure, medians, limit):
    """A line for each wire, where `limit` is the highest ratio to the bare loop."""
    for wire, figures in by_wire(medians):
        ratio = figures["teamster"] / figures["bare loop"]
        yield line(measure, wire, figures, ratio, f"ratio to the bare loop ≤ {limit}", ratio <= limit)


def under(measure, medians, limit):
    """A line for each wire, where the target is for our own figure."""
    for wire, figures in by_wire(medians):
        yield line(measure, wire, figures, None, f"< {limit}", figures["teamster"] < limit)
