"""What the checks said in a run's planned work."""


def events(run, kind, field="text"):
    return [(event["rank"], event[field]) for event in run.events(kind, round=0)]


def ranks_saying(run, kind, words):
    return sorted(rank for rank, text in events(run, kind) if words in text)


def losses(run):
    """The first and the last of each replica case."""
    notes = [text.split(" loss ")[1] for _, text in events(run, "note") if " loss " in text]
    return [tuple(map(float, note.split(" to "))) for note in notes]
