// What every page gains from a script: the browser's time zone, tidy addresses, and staying up to date.
"use strict";

const READER = JSON.parse(document.getElementById("reader")?.textContent ?? "{}");
const LANGUAGE = document.documentElement.lang === "en" ? [] : document.documentElement.lang;
const ZONE = READER.zone ?? Intl.DateTimeFormat().resolvedOptions().timeZone;
const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23", timeZone: ZONE };
const REFRESH_MS = 30_000;

const fill = (text, values) => text.replace(/\{(\w+)\}/g, (_, name) => values[name]);

function formatTime(seconds, precision = "minute") {
  const date = new Date(seconds * 1000);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const second = precision === "second" ? "2-digit" : undefined;
  return date.toLocaleString(LANGUAGE, { year, month: "short", day: "numeric", ...CLOCK, second, timeZoneName: "short" });
}

// Swedish writes dates and times as ISO 8601 does.
const WALL_CLOCK = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium", timeZone: ZONE });
const wallClock = (milliseconds) => WALL_CLOCK.format(milliseconds).replace(" ", "T");

// The server has written the times in the configured zone. Without one, they are shown in the browser's.
function localise(root) {
  if (READER.zone) return;
  for (const time of root.querySelectorAll("time")) {
    time.title = time.textContent;
    time.textContent = formatTime(Date.parse(time.dateTime) / 1000, time.dataset.precision);
  }
  for (const zone of root.querySelectorAll("[data-zone]")) zone.textContent = ZONE;
  for (const input of root.querySelectorAll("input[data-time]")) input.defaultValue = wallClock(Date.parse(input.dataset.time));
}

// The address of a period must mean the same to a colleague whose browser is in another zone.
function addressOf(input) {
  if (Date.parse(input.value) === Date.parse(input.defaultValue)) return input.dataset.time;
  return READER.zone ? input.value : `${new Date(input.value).toISOString().slice(0, 19)}Z`;
}

function prepareFilter(form) {
  const moments = [...form.querySelectorAll("[type=datetime-local]")];
  const arrange = () => {
    for (const input of moments) input.parentElement.hidden = input.disabled = form.elements.period.value !== "between";
  };
  form.addEventListener("change", arrange);
  // After Back, a browser puts back what was last typed, which is not what the page's figures are of.
  form.autocomplete = "off";
  addEventListener("pageshow", ({ persisted }) => {
    if (persisted) form.reset();
    arrange();
  });
  arrange();
  form.addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of [...formData]) {
      if (!value || (name === "period" && value === "between")) formData.delete(name);
      else if (moments.includes(form.elements[name])) formData.set(name, addressOf(form.elements[name]));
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
    document.title = page ? page.title : `${READER.texts.outOfDate} · sysevent-monitor`;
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
// A second tap must not send a change again.
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.target.ariaBusy) event.preventDefault();
  event.target.ariaBusy = "true";
  setTimeout(() => (event.target.ariaBusy = null), 3000);
});
addEventListener("click", ({ target, ctrlKey, metaKey, shiftKey }) => {
  if (target.matches("a[data-slow]") && !(ctrlKey || metaKey || shiftKey)) sayBusy(target, target.dataset.slow);
});

// A browser tells a page nothing of a download, so the page fetches the file itself.
async function download(link) {
  const usual = link.textContent;
  link.ariaBusy = "true";
  link.textContent = link.dataset.download;
  try {
    const reply = await fetch(link.href);
    const name = reply.headers.get("Content-Disposition").split("''")[1];
    const href = URL.createObjectURL(await reply.blob());
    Object.assign(document.createElement("a"), { href, download: decodeURIComponent(name) }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch {
    location.assign(link.href); // to the page that says why
  }
  link.textContent = usual;
  setTimeout(() => (link.ariaBusy = null), 1000); // a small file can come between the clicks of a double click
}

addEventListener("click", (event) => {
  if (!event.target.matches("a[data-download]") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (!event.target.ariaBusy) download(event.target);
});
