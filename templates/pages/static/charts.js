// What the charts share. Plotly knows no time zones and reads markup in text, so the time axes are plain
// numbers with labels of ours, and legends and tips are ordinary elements.
"use strict";

const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];
const CHART_CONFIG = { displayModeBar: false, typesetMath: false, showTips: false, doubleClick: false, showAxisDragHandles: false };

const colour = (name, element = document.body) => getComputedStyle(element).getPropertyValue(`--${name}`).trim();
const asPlotlyText = (text) => text.replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);

function formatDuration(seconds) {
  const say = (amount, unit) => fill(READER.texts[unit], { amount });
  if (seconds > 0 && seconds < 1) return say(Math.round(seconds * 1000), "milliseconds");
  if (seconds < 10) return say(+seconds.toFixed(1), "seconds");
  const whole = Math.round(seconds);
  const parts = [[whole / 86400, "days"], [(whole % 86400) / 3600, "hours"], [(whole % 3600) / 60, "minutes"], [whole % 60, "seconds"]];
  const first = parts.findIndex(([amount]) => amount >= 1);
  const largest = parts.slice(first, first + 2).filter(([amount]) => amount >= 1);
  const [larger, smaller] = largest.map(([amount, unit]) => say(Math.floor(amount), unit));
  return smaller ? fill(READER.texts.twoUnits, { larger, smaller }) : larger;
}

function formatValue(value, unit) {
  if (value === null) return READER.texts.unknown;
  if (unit === "seconds") return formatDuration(value);
  return unit === "ratio" ? `${+(value * 100).toFixed(1)}%` : value.toLocaleString("en");
}

const timeStep = (least) => TIME_STEPS.find((step) => step >= least) ?? Math.ceil(least / 86400) * 86400;

function timeAxis([since, until], width) {
  const step = timeStep((until - since) / Math.max(3, width / 76));
  const offset = (time) => Math.floor(time) - Date.parse(`${wallClock(time * 1000)}Z`) / 1000;
  const tickvals = [];
  for (let wall = Math.ceil((since - offset(since)) / step) * step; wall + offset(wall) <= until; wall += step) {
    tickvals.push(wall + offset(wall + offset(wall)));
  }
  const ticktext = tickvals.map((time, index) => {
    // The first label names the zone, and so does the first after the clocks have changed.
    const timeZoneName = index && offset(time) === offset(tickvals[index - 1]) ? undefined : "short";
    const midnight = (time - offset(time)) % 86400 === 0;
    const fields = midnight ? { month: "short", day: "numeric", timeZone: ZONE } : { ...CLOCK, second: step < 60 ? "2-digit" : undefined };
    return new Intl.DateTimeFormat(LANGUAGE, { ...fields, timeZoneName }).format(time * 1000);
  });
  return { type: "linear", range: [since, until], tickvals, ticktext, tickangle: 0, showgrid: false, zeroline: false, ticks: "outside", ticklen: 4, tickcolor: colour("line") };
}

function valueAxis(values, unit) {
  const known = values.filter((value) => value !== null);
  const least = known.reduce((a, b) => Math.min(a, b), 0);
  const most = known.reduce((a, b) => Math.max(a, b), unit === "ratio" ? 0.01 : 1);
  const rough = (most - least) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const round = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const step = unit === "seconds" ? timeStep(rough) : unit === "count" ? Math.max(1, round) : round;
  const tickvals = [];
  for (let index = Math.floor(least / step); index <= Math.ceil(most / step); index++) tickvals.push(index * step);
  const short = (value) => (unit === "count" ? value.toLocaleString("en", { notation: "compact" }) : formatValue(value, unit));
  const margin = (tickvals.at(-1) - tickvals[0]) / 25;
  const range = [tickvals[0] - margin, tickvals.at(-1) + margin];
  return { type: "linear", range, tickvals, ticktext: tickvals.map(short), ticklabelstandoff: 6, gridcolor: colour("line"), zeroline: false, fixedrange: true };
}

// The room that an axis' labels need beside the chart. Japanese durations are twice as wide as English ones.
function roomFor({ ticktext }) {
  const pen = document.createElement("canvas").getContext("2d");
  pen.font = `11px ${getComputedStyle(document.body).fontFamily}`;
  return Math.max(50, ...ticktext.map((text) => Math.ceil(pen.measureText(text).width) + 14));
}

function baseLayout(width, height, margin) {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 11, color: colour("soft") };
  const clear = "rgba(0,0,0,0)";
  return { width, height, margin, font, paper_bgcolor: clear, plot_bgcolor: clear, showlegend: false, hovermode: false };
}

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

const tip = document.body.appendChild(Object.assign(element("div", "", "tip"), { hidden: true }));

function showTip(pointer, lines) {
  tip.hidden = !lines;
  if (!lines) return;
  tip.replaceChildren(...lines.map((line) => element("div", line)));
  const place = (at, size, room) => `${Math.max(4, at + size + 20 > room ? at - size - 14 : at + 14)}px`;
  tip.style.left = "0";
  tip.style.left = place(pointer.clientX, tip.offsetWidth, document.documentElement.clientWidth);
  tip.style.top = place(pointer.clientY, tip.offsetHeight, innerHeight);
}

function whenLooksChange(draw) {
  let width = innerWidth;
  addEventListener("resize", () => width !== (width = innerWidth) && draw());
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  matchMedia("print").addEventListener("change", draw);
}

addEventListener("scroll", () => showTip(), { passive: true });
