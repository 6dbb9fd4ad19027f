"""The product accepts what the recipe gives it. The script `kubernetes_pods` runs the recipe."""

import shlex

import pytest

from orchestrator.nightly.file import load_nightly
from tests.performance.kubernetes_schemas import recipe
from tests.test_docs import assert_is_accepted

OBJECTS = {each["kind"]: each for each in recipe()}
CRON_JOB = OBJECTS["CronJob"]["spec"]


@pytest.mark.parametrize(
    "owner", [CRON_JOB["jobTemplate"], OBJECTS["Deployment"]], ids=["night", "dashboard"]
)
def test_a_pod_has_a_valid_command(owner):
    [container] = owner["spec"]["template"]["spec"]["containers"]
    assert_is_accepted(shlex.join(container["command"]))


def test_the_nightly_file_is_valid_and_has_the_schedule_of_the_cron_job(tmp_path):
    [(name, text)] = OBJECTS["ConfigMap"]["data"].items()
    (tmp_path / name).write_text(text)
    nightly = load_nightly(tmp_path / name)
    assert (nightly.schedule, nightly.timezone) == (CRON_JOB["schedule"], CRON_JOB["timeZone"])
