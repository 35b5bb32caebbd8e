"""`accept-jobs`: take the number of jobs that a queue has now as its usual one."""

import time
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.output import ExitStatus, fail, say
from monitor.cli.stored import database_of, has_database
from monitor.config.load import load_settings
from monitor.config.settings import same_name
from monitor.servicenow.collect.jobs import accept
from monitor.store import checks, memory
from monitor.util.locale import plural
from monitor.util.problems import InputError, choose


def accept_jobs(
    queue: Annotated[str, typer.Argument(metavar="QUEUE", help="The queue that has fewer jobs by design.")],
    instance: options.Instance = None,
    config: options.Config = None,
) -> None:
    """Accept that a queue has fewer jobs than it had all week, so that processor_down resolves.

    Example: sysevent-monitor accept-jobs flow_engine --instance prod
    """
    settings = load_settings(config)
    name = options.chosen_instance(settings, instance)
    if not has_database(settings):
        raise typer.Exit(ExitStatus.UNKNOWN)
    with database_of(settings) as database:
        with database.reading() as connection:
            check = checks.latest(connection, [name]).get(name)
        queues = check.queues if check else {}
        spelt = same_name(queue.strip(), list(queues))
        if spelt is None:
            raise InputError.of(f"No check of {name} has seen a queue {queue}.", choose(queue, queues))
        jobs = queues[spelt]["jobs"]
        if jobs is None:
            fail(f"The last check of {name} could not count the jobs.")
        accept(memory.stored(database, memory.instance_scope(name)), spelt, int(jobs), time.time())
    said = (
        f"From the next check, {plural(int(jobs), 'job')} is the usual number for {spelt} on {name}. "
        "It is still short if its nodes or the Queue Registry call for more."
    )
    say(said)
