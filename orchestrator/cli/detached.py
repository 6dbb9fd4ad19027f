"""Handing a run to the cluster's head as a Ray job, and watching or stopping it from here."""

import json
import secrets
from dataclasses import replace

import typer
from rich.console import Console

from orchestrator.cli.options import command_line
from orchestrator.cli.output import make_console, plain, print_error, print_json_lines
from orchestrator.cluster.address import jobs_address
from orchestrator.cluster.ray_jobs import RayJobs
from orchestrator.model.errors import ExitCode, SweepError, UsageError
from orchestrator.run.errand import Errand, require_lasting
from orchestrator.store.record import RayJob
from orchestrator.store.runs import Store


def send(errand: Errand, address: str, *, detach: bool, as_json: bool) -> None:
    require_lasting(errand.store)
    console = make_console(stderr=as_json)
    console.print(plain(f"Running on the Ray cluster at {address}, as a job"))
    jobs, run_id = RayJobs(address), errand.work.run_id
    job = RayJob(
        address=address, submission_id=f"{run_id}-{secrets.token_hex(2)}", store=errand.store
    )
    sent = replace(errand, work=replace(errand.work, ray_job=job))
    jobs.submit(job.submission_id, run_id, sent.encode())
    try:
        _watch(console, jobs, job, run_id, detach=detach, as_json=as_json)
    except KeyboardInterrupt:
        if not detach:
            jobs.stop(job.submission_id)
            again = command_line(errand.store, "resume", run_id, "--address", address)
            print_error(f"Interrupted. The rows so far are saved. To run the rest: {again}")
            raise typer.Exit(ExitCode.INTERRUPTED) from None
    _print_next_steps(console, job, run_id)
    if as_json:
        print_json_lines([{"run_id": run_id, "state": "running"}])


def print_driver_log(run: str, address: str | None, store: str) -> None:
    jobs, submission_id = _find_job(run, address, store)
    make_console().print(plain(jobs.log(submission_id).rstrip()))


def stop_job(run: str, address: str | None, store: str) -> str:
    """Returns once the job has ended, with a sentence that says so."""
    jobs, submission_id = _find_job(run, address, store)
    outcome = "is stopped" if jobs.stop(submission_id) else "had already ended"
    return f"Job {submission_id} {outcome}."


def _find_job(run: str, address: str | None, store: str) -> tuple[RayJobs, str]:
    """A detached run's Jobs API and the id of its job: asked of `address`, or else of the store."""
    if api := address and jobs_address(address, required=True):
        jobs = RayJobs(api)
        return jobs, jobs.find(run)
    record = Store(store).find(run).read_record()
    if not record.job:
        raise UsageError(f"Run {record.run_id} was not detached, so it has no job.")
    return RayJobs(record.job.address), record.job.submission_id


def _watch(
    console: Console, jobs: RayJobs, job: RayJob, run_id: str, *, detach: bool, as_json: bool
) -> None:
    """With `detach` it returns once the run has started, so that a bad start is seen here."""
    has_driver = False
    for line in jobs.follow(job.submission_id):
        if line.startswith('{"run_id"'):
            if as_json:
                print_json_lines([json.loads(line)])
        elif line.startswith("Running on ") and not has_driver:
            has_driver = True
        else:
            console.print(plain(line))
        if detach and line.startswith((f"Run {run_id}: ", "Waiting up to ")):
            return
    code, message = jobs.end(job.submission_id) or (ExitCode.NOT_FINISHED, "")
    if not has_driver and code != ExitCode.USAGE:
        raise SweepError(
            f"The job did not start: {message.partition(', last available logs')[0]}. The `python` "
            "on the PATH that `ray start` had on the head must have sweep installed."
        )
    raise typer.Exit(code if code in list(ExitCode) else ExitCode.NOT_FINISHED)


def _print_next_steps(console: Console, job: RayJob, run_id: str) -> None:
    store = job.store if "://" in job.store else "http://HEAD:PORT"
    lines = [
        "It goes on without this machine.",
        f"  {command_line(store, 'status', run_id)}",
        f"  {command_line(store, 'download', run_id, '-o', 'results.parquet')}",
        f"  sweep logs {run_id} --driver --address {job.address}",
        f"  sweep cancel {run_id} --address {job.address}",
    ]
    if store != job.store:
        lines.append(f"{store} is where `sweep serve --store {job.store}` runs on the head.")
    console.print(plain("\n".join(lines)))
