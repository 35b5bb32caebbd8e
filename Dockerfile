FROM python:3.13-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv --without-pip /opt/sysevent-monitor \
 && python -m pip --python /opt/sysevent-monitor/bin/python install --no-cache-dir ".[postgresql]"

FROM python:3.13-slim
COPY --from=build /opt/sysevent-monitor /opt/sysevent-monitor
# The only place that the daemon writes. A new named volume takes this folder's owner.
RUN install -d -o 10001 -g 10001 /var/lib/sysevent-monitor
WORKDIR /var/lib/sysevent-monitor
VOLUME /var/lib/sysevent-monitor
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# With more arenas, glibc gives threads heaps of their own, and each keeps what its largest task needed.
ENV PATH=/opt/sysevent-monitor/bin:$PATH SYSEVENT_LISTEN=0.0.0.0:9863 MALLOC_ARENA_MAX=1
EXPOSE 9863
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9863); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["sysevent-monitor"]
CMD ["run"]
