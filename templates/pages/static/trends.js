// The trends on the overview and on an alert's page.
"use strict";

function drawTrend(plot) {
  const { range, step, unit, times, series, unread, marked } = JSON.parse(plot.dataset.trend);
  const yaxis = valueAxis(series.flatMap(({ values }) => values), unit);
  const margin = { l: roomFor(yaxis), r: 18, t: 8, b: 26 };
  const width = plot.clientWidth - margin.l - margin.r;
  const seriesColour = (index) => colour(`series-${index}`, plot);
  const band = (x0, x1, name, opacity) => (
    { type: "rect", layer: "below", yref: "paper", y0: 0, y1: 1, x0, x1, fillcolor: colour(name), opacity, line: { width: 0 } }
  );
  const traces = series.flatMap(({ values }, index) => {
    // A value between two gaps has no line to be seen by.
    const alone = [...values.keys()].filter((at) => values[at] !== null && (values[at - 1] ?? values[at + 1] ?? null) === null);
    const color = seriesColour(index);
    return [
      { x: times, y: values, mode: "lines", line: { color, width: 1.75, simplify: false } },
      { x: alone.map((at) => times[at]), y: alone.map((at) => values[at]), mode: "markers", marker: { color, size: 5 }, cliponaxis: false },
    ];
  });
  const shapes = unread.map((time) => band(time - step / 2, time + step / 2, "soft", 0.16));
  if (marked.length) shapes.push(band(marked[0], Math.max(marked[1], marked[0] + (range[1] - range[0]) / 100), "firing", 0.14));
  const layout = {
    ...baseLayout(plot.clientWidth, plot.clientHeight, margin),
    xaxis: timeAxis(range, width),
    yaxis,
    shapes,
  };
  Plotly.react(plot, traces, layout, { ...CHART_CONFIG, staticPlot: true });

  plot.onpointerleave = ({ pointerType }) => pointerType === "touch" || showTip();
  plot.onpointermove = plot.onpointerdown = (pointer) => {
    const share = (pointer.clientX - plot.getBoundingClientRect().left - margin.l) / width;
    const at = Math.round((range[0] + share * (range[1] - range[0]) - times[0]) / step);
    const figures = series.map(({ title, values }) => `${title}: ${formatValue(values[at] ?? null, unit)}`);
    showTip(pointer, at in times && [formatTime(times[at], step < 60 ? "second" : "minute"), ...figures]);
  };
}

const drawTrends = () => document.querySelectorAll("[data-trend]").forEach(drawTrend);
drawTrends();
whenLooksChange(drawTrends);
document.addEventListener("refreshed", drawTrends);
