"""Doctor's step for the monitor's own database."""

from dataclasses import replace
from functools import partial

from monitor.config.settings import Settings
from monitor.service.doctor.steps import Step
from monitor.store.errors import StoreError
from monitor.store.opening import try_database
from monitor.util.problems import InputError


def examine_database(settings: Settings) -> Step:
    """Tests that the daemon could use the database, without making or changing it."""
    step = partial(Step, "Monitor", "Database")
    try:
        return step("ok", f"{try_database(settings.database.get_secret_value())}.")
    except InputError as error:
        problem = error.problems[0]
        return step("failed", str(replace(problem, mend="")), problem.mend)
    except StoreError as error:
        return step(
            "failed", f"It cannot be used: {error}.", "Check `database`, and that this user may write to it."
        )
