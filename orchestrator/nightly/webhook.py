"""Posting digests. The webhook's address is a secret, so no message or record holds it."""

import html
import os

import httpx

from orchestrator.nightly import clock
from orchestrator.nightly.file import FromEnvironment, NightlyFile, check_url
from orchestrator.nightly.nightly import Nightly
from orchestrator.nightly.nights import Night

NOT_YET = "It has yet to be tried."
_PAUSES_S = (1, 4)
_TIMEOUT_S = 20
_LONGEST = 15_000  # Mattermost takes 16,383 characters, and Slack 40,000.


def webhook_url(file: NightlyFile) -> str:
    """Raises ValueError, with a sentence for the user."""
    if not isinstance(file.webhook, FromEnvironment):
        return file.webhook or ""
    name = file.webhook.env
    if not os.environ.get(name):
        raise ValueError(f"The variable {name} is not set.")
    try:
        return check_url(os.environ[name])
    except ValueError as error:
        raise ValueError(f"The variable {name} {error}") from None


def post_if_owed(nightly: Nightly, night: Night) -> None:
    if not (nightly.file.webhook and night.outcome and night.post_error):
        return
    text = _as_message(nightly.nights.read_digest(night.night_id))
    try:
        url = webhook_url(nightly.file)
    except ValueError as error:
        night.post_error = str(error)
    else:
        night.post_error = _post(url, text)
    if night.post_error:
        nightly.say(f"The digest of {night.night_id} was not posted. {night.post_error}")
    else:
        night.posted_at = clock.now()
    nightly.nights.write(night)


def _as_message(digest: str) -> str:
    # To Slack, `<!channel>` is a mention, even inside code.
    text = html.escape(digest, quote=False)
    if len(text) <= _LONGEST:
        return text
    return text[:_LONGEST].rpartition("\n")[0] + "\n\nThe rest is in the store."


def _post(url: str, text: str) -> str | None:
    """Returns why it failed."""
    for pause in (*_PAUSES_S, None):
        try:
            response = httpx.post(url, json={"text": text}, timeout=_TIMEOUT_S)
        except (httpx.HTTPError, ValueError) as error:
            problem = f"The webhook gave no answer ({type(error).__name__})."
        else:
            if response.is_success:
                return None
            problem = f"The webhook answered with status {response.status_code}."
            if not (response.is_server_error or response.status_code == 429):
                break
        if pause:
            clock.sleep(pause)
    return problem
