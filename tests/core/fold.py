"""What is live in a log, worked out forwards from its start. It shares no code with the view."""


def timeline(events):
    """The events that still count, in order."""
    lines = {0: ()}
    for event in events:
        lines[event.id] = lines[event.data["to"]] if event.kind == "rewind" else (*lines[event.id - 1], event)
    line = lines[len(events)]

    def undone(event):
        return any(later.kind == "undo" and later.data["event"] == event.id and not undone(later) for later in line)

    return [event for event in line if event.kind == "message" or not undone(event)]


def pinned(line):
    pins = {}
    for event in line:
        if event.kind == "pin":
            pins[event.data["event"]] = event.data["step"]
        elif event.kind == "unpin":
            pins[event.data["event"]] = []
        elif event.data.get("pin"):
            pins[event.id] = [event.id]
    return {id for step in pins.values() for id in step}


def fold(events):
    """The newest boundary, the ids of the messages that must come before its tail, and those of the tail."""
    line, boundary = timeline(events), None
    for event in line:
        if event.kind in ("summary", "trim"):
            boundary = event
    start, pins = boundary.tail_start_id if boundary else 1, pinned(line)
    said = [event for event in line if event.kind == "message"]
    standing = {e.id for e in said if e.id < start and (e.id in pins or e.role in ("system", "developer"))}
    return boundary, standing, [event.id for event in said if event.id >= start]


def cleared(events):
    line = timeline(events)
    return {edit["event"] for e in line if e.kind == "prune" for edit in e.data["outputs"]} - pinned(line)
