"""`sweep runs`."""

from typing import Any

from orchestrator.cli import options
from orchestrator.cli.output import make_console, print_json_lines, print_table, status_text
from orchestrator.model.commands import DEFAULT_STORE
from orchestrator.model.formatting import format_params
from orchestrator.model.labels import parse_labels

_LISTED_RUNS = 20


def runs(
    name: options.SweepName = None,
    since: options.Since = None,
    until: options.Until = None,
    labels: options.WantedLabels = None,
    store: options.StoreLocation = DEFAULT_STORE,
    everything: options.Everything = False,
    as_json: options.AsJson = False,
) -> None:
    """List the runs in the store, newest first.

    Example: `sweep runs --store /data/sweeps`
    """
    from orchestrator.store.runs import Selection, Store

    selection = Selection(name, since, until, parse_labels(labels))
    stored = Store(store).select(selection)[::-1]
    shown = stored if everything or as_json else stored[:_LISTED_RUNS]
    listed = [(run.state(record), record) for run, record in shown]
    if as_json:
        print_json_lines(record.overview(state) for state, record in listed)
        return
    console = make_console()
    if not stored:
        none = f"There are no runs in {store}. Start one with `sweep submit SPEC`."
        console.say(none if selection == Selection() else f"No run in {store} matches.")
        return
    rows: list[list[Any]] = [
        [r.run_id, r.name, status_text(state), r.took, str(r.tally), format_params(r.labels)]
        for state, r in listed
    ]
    headers = ["run", "sweep", "state", "took", "cases", "labels"]
    print_table(console, headers, rows, wrapping={"sweep", "cases", "labels"})
    if not everything and len(stored) > _LISTED_RUNS:
        console.print(f"... and {len(stored) - _LISTED_RUNS:,} more; --all lists them")
