// What every page gains from a script: the viewer's time zone, tidy addresses, and staying up to date.
"use strict";

const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const REFRESH_MS = 30_000;

function formatTime(seconds, precision = "minute") {
  const date = new Date(seconds * 1000);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const second = precision === "second" ? "2-digit" : undefined;
  return date.toLocaleString([], { year, month: "short", day: "numeric", ...CLOCK, second });
}

function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    time.title = time.textContent;
    time.textContent = formatTime(Date.parse(time.dateTime) / 1000, time.dataset.precision);
  }
  for (const zone of root.querySelectorAll("[data-zone]")) {
    zone.textContent = Intl.DateTimeFormat().resolvedOptions().timeZone;
  }
}

// The fields show local time, and the address holds UTC, so that a colleague elsewhere sees the same period.
function prepareFilter(form) {
  const moments = [...form.querySelectorAll("[type=datetime-local]")];
  const local = (date) => new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
  for (const input of moments.filter((input) => input.defaultValue)) {
    input.value = local(new Date(`${input.defaultValue}Z`));
  }
  if (moments.length) {
    const { period } = form.elements;
    if (period.options[0].value) period.add(new Option("From and to", ""));
    const arrange = () => {
      for (const input of moments) input.parentElement.hidden = input.disabled = Boolean(period.value);
    };
    period.addEventListener("change", arrange);
    addEventListener("pageshow", arrange);
    arrange();
  }
  form.addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of [...formData]) {
      if (!value) formData.delete(name);
      else if (moments.includes(form.elements[name])) formData.set(name, `${new Date(value).toISOString().slice(0, 19)}Z`);
    }
  });
}

function sayBusy(control, text) {
  const usual = control.textContent;
  control.textContent = text;
  addEventListener("pagehide", () => (control.textContent = usual), { once: true });
}

// A tab that was left open must not go on saying that all is well.
function keepFresh() {
  const parts = (page) => [...page.querySelectorAll("[data-live]")];
  const shown = new Map(parts(document).map((part) => [part.id, part.outerHTML]));

  function replace(part) {
    const old = document.getElementById(part.id);
    if (!old || shown.get(part.id) === part.outerHTML) return;
    shown.set(part.id, part.outerHTML);
    const controls = (root) => [...root.querySelectorAll("a, button, summary")];
    const focused = controls(old).indexOf(document.activeElement);
    for (const details of part.querySelectorAll("details")) details.open = document.getElementById(details.id)?.open;
    for (const plot of old.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
    localise(part);
    old.replaceWith(part);
    controls(part)[focused]?.focus({ preventScroll: true });
  }

  async function refresh() {
    if (document.hidden) return;
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(REFRESH_MS / 2) }).catch(() => null);
    const html = reply?.ok && (await reply.text().catch(() => null));
    document.getElementById("offline").hidden = Boolean(html);
    document.body.classList.toggle("offline", !html);
    const page = html && new DOMParser().parseFromString(html, "text/html");
    document.title = page ? page.title : "Out of date · sysevent-monitor";
    if (!page) return;
    parts(page).forEach(replace);
    document.dispatchEvent(new Event("refreshed"));
  }

  setInterval(refresh, REFRESH_MS);
  document.addEventListener("visibilitychange", refresh);
}

document.documentElement.classList.add("scripted");
if ("refresh" in document.body.dataset) keepFresh();
localise(document);
document.querySelectorAll("form.filters:not([method])").forEach(prepareFilter);
addEventListener("submit", ({ target, submitter }) => target.dataset.slow && sayBusy(submitter, target.dataset.slow));
addEventListener("click", ({ target, ctrlKey, metaKey, shiftKey }) => {
  if (target.matches("a[data-slow]") && !(ctrlKey || metaKey || shiftKey)) sayBusy(target, target.dataset.slow);
});
