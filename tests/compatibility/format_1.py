"""The store in format-1, which release 0.1.0 wrote. It is never written again.

It came from the files in format-1-specs: `sweep submit` of finished.yaml and paired.yaml,
`sweep nightly main.yaml --once`, and `sweep submit interrupted.yaml`, killed while the case `waits`
was held. The machine's paths, CPU, kernel and torch digest then gave way to neutral ones in the
records and journals, and the release merged the datasets again from those.
"""

import json
import shutil
import zlib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow.parquet as pq

from tests.support.project import Project

STORE = Path(__file__).with_name("format-1")
SPECS = Path(__file__).with_name("format-1-specs")
FINISHED = "r20261226-212445-c5e813"
PAIRED = "r20261226-212456-a82da3"
TRACKED = "r20261226-212518-7952e0"  # the night's
INTERRUPTED = "r20261226-212528-bbf99f"
RUNS = {"finished": FINISHED, "paired": PAIRED, "tracked": TRACKED, "interrupted": INTERRUPTED}
NIGHT = "n20261226-212516-extra"
SLOWS = "cdc252066e064e8e"  # Every run has this case.
# The ratio, its interval and the verdict that the release gave for each case of the paired run.
VERDICTS = {
    "slows": (2.8936046182, 2.7657282207, 3.0273935175, "slower"),
    "steady": (0.9997656070, 0.9786229091, 1.0213650832, "same"),
    "gains": (0.2755766840, 0.2707209465, 0.2805195157, "faster"),
    "skips": (None, None, None, "inconclusive"),
    "fails": (None, None, None, "failed"),
}


def project_with_the_store(folder):
    project = Project(folder)
    shutil.copytree(STORE, project.store)
    return project


def as_dicts(table):
    return table.to_pylist(maps_as_pydicts="strict")


def stored_rows(run_id, store=STORE):
    """As the release wrote them, read with none of our code."""
    folder = store / run_id
    if run_id != INTERRUPTED:
        return as_dicts(pq.read_table(folder / "trials.parquet"))
    lines = (folder / "journal").read_bytes().splitlines()
    epoch = datetime.fromtimestamp(0, UTC)
    return [
        row | {"started_at": epoch + timedelta(microseconds=row["started_at"])}
        for line in lines
        for row in json.loads(line[9:])
    ]


def key(row):
    return row["run_id"], row["case_id"], row["arm"], row["round"]


def assert_holds(rows, stored):
    """Each stored row is among `rows` with every value that it had. Further columns are welcome."""
    assert stored
    found = {key(row): row for row in rows}
    for row in stored:
        assert {name: found[key(row)][name] for name in row} == row


def replace_in_run(folder, replacements):
    """In the record and the journal, whose lines get their new checksums."""

    def replaced(content):
        for old, new in replacements.items():
            content = content.replace(old.encode(), new.encode())
        return content

    record, journal = folder / "run.json", folder / "journal"
    record.write_bytes(replaced(record.read_bytes()))
    entries = [replaced(line[9:]) for line in journal.read_bytes().splitlines()]
    journal.write_bytes(b"".join(b"%08x %s\n" % (zlib.crc32(each), each) for each in entries))
