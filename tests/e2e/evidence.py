"""A run's events, read by h5py alone."""

import h5py


def events(run, kind, field="text"):
    """(rank, field) of each event of that kind in the planned work."""
    with h5py.File(run.file) as run_file:
        rows = run_file["events"][...]
    number = h5py.check_enum_dtype(rows.dtype["kind"])[kind]
    rows = rows[(rows["kind"] == number) & (rows["round"] == 0)]
    return [(int(row["rank"]), row[field].decode()) for row in rows]


def ranks_saying(run, kind, words):
    return sorted(rank for rank, text in events(run, kind) if words in text)


def losses(run):
    """The first and the last of each replica case."""
    notes = [text.split(" loss ")[1] for _, text in events(run, "note") if " loss " in text]
    return [tuple(map(float, note.split(" to "))) for note in notes]
