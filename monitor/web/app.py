"""The web application: the probes, which always answer, and the pages behind their guard."""

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.routing import Mount, Route

from monitor.service.runtime import Runtime
from monitor.web import assets
from monitor.web.access import Guard
from monitor.web.pages import alert, alerts, analysis, overview, report, rules, silences, timeline, totals
from monitor.web.probes import probe_routes
from monitor.web.site import Site, not_found


def create_app(runtime: Runtime, host: str) -> Starlette:
    """`host` is the address that the server listens on."""
    site, probes = Site(runtime), probe_routes(runtime)
    pages = [
        site.route("/", overview.show, form=overview.show, heavy=True),
        site.route("/totals", totals.show, form=totals.show),
        site.route("/alerts", alerts.show, form=alerts.show),
        site.route("/alerts/{id}", alert.show),
        site.route("/alerts/{id}/reset", alert.reset, "POST"),
        site.route("/alerts/{id}/silence", alert.silence, "POST", form=alert.show),
        site.route("/silences", silences.show),
        site.route("/silences", silences.add, "POST", form=silences.show),
        site.route("/silences/{id}/end", silences.end, "POST"),
        site.route("/report", report.show, form=report.show, heavy=True),
        site.route("/rules", rules.show),
        site.route("/timeline", timeline.show, form=timeline.show),
        site.route("/analysis.html", analysis.report),
        site.route("/analysis.csv", analysis.events),
        Route("/static/{name}", assets.serve),
        site.route("/{path:path}", not_found),
    ]
    guard = Middleware(Guard, runtime=runtime, host=host, open_paths=[route.path for route in probes])
    compressed = Middleware(GZipMiddleware, compresslevel=3)
    return Starlette(routes=[*probes, Mount("", routes=pages, middleware=[compressed])], middleware=[guard])
