"""`notify preview` and `notify test`."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cache
from typing import Annotated, Literal, TypeAlias

import typer

from monitor.cli import options
from monitor.cli.output import ExitStatus, console, plain, say
from monitor.config.channels import EmailSettings
from monitor.config.load import load_settings
from monitor.config.settings import Settings
from monitor.incidents.notice import Notice, notice_of
from monitor.notify import samples
from monitor.notify.channel import Channel, DeliveryError
from monitor.notify.channels import open_channel
from monitor.notify.templates import Templates, load_templates
from monitor.servicenow.api.client import Client
from monitor.util.locale import using
from monitor.util.problems import InputError, Problem, choose

app = typer.Typer(help="Show or send a sample notice.", no_args_is_help=True)

SampleKind: TypeAlias = Literal["firing", "resolved", "storm", "digest"]
SampleOption: TypeAlias = Annotated[
    SampleKind, typer.Option("--sample", case_sensitive=False, help="Which notice; a storm has 500 alerts.")
]


@app.command()
def preview(
    channels: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CHANNEL]...", help="Default: the text of the mail.", show_default=False),
    ] = None,
    sample: SampleOption = "firing",
    html: Annotated[bool, typer.Option("--html", help="Print the HTML of the mail.")] = False,
    config: options.Config = None,
) -> None:
    """Print a sample notice, made with your templates. Sends nothing.

    Example: sysevent-monitor notify preview --sample resolved --html > mail.html
    """
    if html and channels:
        raise InputError.of("--html shows the mail, which is the same on every channel.", "Name none.")
    settings = load_settings(config, need_instances=False)
    templates = load_templates(settings)
    if not channels:
        with using(settings.locale):
            draft = templates.draft(_sample(sample, settings))
            typer.echo(draft.html if html else f"Subject: {draft.subject}\n\n{draft.text}")
        return
    for name in _taking(sample, channels, settings):
        if len(channels) > 1:
            say(f"\n{name}", "bold")
        with _opened(name, settings, templates) as channel:
            typer.echo(channel.preview(_sample(sample, settings, name)))


@app.command("test")
def send_test(
    channels: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CHANNEL]...", help="Default: every channel.", show_default=False),
    ] = None,
    sample: SampleOption = "firing",
    config: options.Config = None,
) -> None:
    """Really send a sample notice, marked as a test. Exits with 1 if a channel fails.

    A receiver that keeps an alert open, such as PagerDuty, gets the firing and then its end.

    Example: sysevent-monitor notify test ops
    """
    settings = load_settings(config, need_instances=False)
    templates = load_templates(settings)
    if not settings.channels:
        raise InputError.of("There is no channel to test.", "Add one under `channels`.")
    names = _taking(sample, channels, settings)
    if lacking := [problem for name in names for problem in _unread(name, settings)]:
        raise InputError(*dict.fromkeys(lacking))
    passed = []
    for name in names:
        with _opened(name, settings, templates) as channel:
            # The end goes even after a failure, since a lost reply may hide an open page.
            passed += [_send(channel, notice) for notice in _test_notices(sample, settings, name)]
    if not all(passed):
        raise typer.Exit(ExitStatus.MATCH)


@contextmanager
def _opened(name: str, settings: Settings, templates: Templates) -> Iterator[Channel]:
    with ExitStack() as stack:

        @cache
        def client_for(instance: str) -> Client:
            return stack.enter_context(closing(Client(settings.instances[instance], time.time)))

        yield open_channel(name, settings, templates, time.time, client_for)


def _unread(channel: str, settings: Settings) -> list[Problem]:
    """The channel's secrets that could not be read."""
    own = settings.channels[channel]
    used = [("channels", channel)]
    if own.type == "servicenow":
        used.append(("instances", own.instance or _sample_instance(settings, channel)))
    return [problem for at, problem in settings.origin.unread.items() if at[:2] in used]


def _sample_instance(settings: Settings, channel: str) -> str:
    own = settings.channels.get(channel)
    return next(iter((own and own.instances) or settings.instances), "prod")


def _taking(sample: SampleKind, names: list[str] | None, settings: Settings) -> list[str]:
    """The channels named, or else all that can take the sample."""
    able = [name for name, own in settings.channels.items() if own.for_people or sample != "digest"]
    for name in names or ():
        if name not in settings.channels:
            mend = choose(name, settings.channels) or "Add it under `channels`."
            raise InputError.of(f"There is no channel `{name}`.", mend)
    if not able or not set(names or ()) <= set(able):
        raise InputError.of("Only mail, Slack and Teams get a digest.", "Name such a channel.")
    return list(dict.fromkeys(names or able))


def _sample(sample: SampleKind, settings: Settings, channel: str = "") -> Notice:
    """A sample for the channel: about an instance that it takes, and with no more alerts than fit."""
    own = settings.channels.get(channel)
    instance = _sample_instance(settings, channel)
    now = int(time.time())
    alert = samples.stalled(instance, now - samples.LASTED if sample == "resolved" else now)
    if instance in settings.instances:
        alert = replace(alert, link=settings.instances[instance].url + samples.LIST_PATH)
    if sample == "digest":
        notice = samples.digest(instance, now, channel)
    elif sample == "resolved":
        notice = samples.about_the_queue("resolved", samples.recovered(alert, now), now, channel)
    elif sample == "storm":
        notice = notice_of(
            "firing", samples.storm(alert)[: own.alerts_per_notice if own else None], now, channel
        )
    else:
        notice = samples.about_the_queue("firing", alert, now, channel)
    return replace(notice, recipients=own.to) if isinstance(own, EmailSettings) else notice


def _test_notices(sample: SampleKind, settings: Settings, channel: str) -> list[Notice]:
    for_people = settings.channels[channel].for_people
    opening: SampleKind = "firing" if sample == "resolved" and not for_people else sample
    notice = replace(_sample(opening, settings, channel), reason="test")
    if for_people:
        return [notice]
    # With a label of its own, the end of the test cannot resolve a real alert of the same rule and queue.
    marked = [replace(alert, labels={**alert.labels, "test": notice.id[:8]}) for alert in notice.alerts]
    ended = [samples.recovered(alert, notice.created_at) for alert in marked]
    return [
        replace(notice, alerts=tuple(marked)),
        notice_of("test", ended, notice.created_at, channel),
    ]


def _send(channel: Channel, notice: Notice) -> bool:
    try:
        receipt = channel.send(notice, notice.recipients)
    except DeliveryError as error:
        lines = [("failed", str(error))]
    else:
        lines = [("sent", receipt.detail), *(("failed", str(error)) for error in receipt.refused.values())]
        if receipt.template_error:
            lines.append(("failed", f"the built-in template stood in: {receipt.template_error}"))
    for outcome, detail in lines:
        head = plain(
            f"{notice.channel}: {'digest' if notice.trends else notice.alerts[0].state + ' notice'} "
        )
        console().print(head + plain(outcome, "green" if outcome == "sent" else "red") + plain(f": {detail}"))
    return all(outcome == "sent" for outcome, _ in lines)
