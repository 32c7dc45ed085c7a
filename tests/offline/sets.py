"""Small sets for the commands' tests."""

import csv

from tests.scenarios.recordings import record, talk


def write_manifest(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["audio", "t", "label", "gap_s", "group", "text"])
        writer.writeheader()
        writer.writerows(rows)
    return path


def tone_set(folder, gaps):
    """A recording for each silence, with a pause of that length or, for None, a turn end."""
    rows = []
    for number, gap in enumerate(gaps):
        t = 1 + number / 10
        record(folder / f"{number}.wav", talk(t + 4, (0.2, t), *([(t + gap, t + 4)] if gap else [])))
        rows.append(
            {"audio": f"{number}.wav", "t": t, "label": "incomplete" if gap else "complete", "gap_s": gap}
        )
    return write_manifest(folder / "set.csv", rows)
