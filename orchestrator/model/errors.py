"""The errors that a user can act on, and the exit codes that scripts rely on."""

from enum import IntEnum

# Exit code 2 also stands for a broken benchmark, so a night tells the two apart by these words.
NO_CASE_FITS = "No selected case can run here"


class ExitCode(IntEnum):
    """Where several apply, the highest wins."""

    DONE = 0
    CASE_FAILED = 1
    USAGE = 2
    REGRESSION = 3
    NOT_FINISHED = 4
    INTERRUPTED = 130


class SweepError(Exception):
    """A failure whose message is written for the user, and is shown without a traceback."""

    exit_code = ExitCode.NOT_FINISHED


class UsageError(SweepError):
    """A bad spec, benchmark or argument. Nothing was run."""

    exit_code = ExitCode.USAGE


class DamagedRecord(SweepError):
    """One record cannot be read, though the rest of its store may be."""
