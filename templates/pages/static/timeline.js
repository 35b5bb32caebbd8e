// The processor timeline. Plotly draws the axes and takes the zooming. The events are painted on a canvas over
// it, since ten thousand SVG elements are slow and WebGL is not everywhere.
"use strict";

document.querySelectorAll("[data-timeline]").forEach((figure) => {
  const plot = figure.querySelector(".plot");
  const data = JSON.parse(figure.querySelector("script").textContent);
  const texts = JSON.parse(figure.dataset.timeline);
  const colouring = figure.querySelector("select");
  const COLOURS = 6, MOST_ROWS = 4, DELAY_HEIGHT = 170, DENSITY_HEIGHT = 60, GAP = 44, LABEL = 26, LARGEST_CANVAS = 16_000;
  const canvas = document.createElement("canvas");
  const MARGIN = { l: 56, r: 18, t: 4, b: 28 };

  const events = data.events.map(([id, name, lane, start, duration, delay, state]) => {
    const open = state === "claimed";
    const end = open ? Math.max(start, Math.min(data.readAt, data.range[1])) : start + Math.max(duration ?? 0, 0);
    return { id, name, lane, start, end, duration, delay, open, failed: state === "error" };
  });
  events.sort((a, b) => a.start - b.start || a.end - b.end);
  const slices = data.unplotted.map(([start, end, counts]) => ({ start, end, counts, total: counts.reduce((sum, [, count]) => sum + count, 0) }));
  const peak = Math.max(...slices.map(({ start, end, total }) => total / (end - start))); // events a second
  const { lanes, height: densityTop } = arrange();
  const lanesHeight = densityTop + (slices.length ? LABEL + 4 + DENSITY_HEIGHT : 0);
  const plotHeight = lanesHeight + GAP + DELAY_HEIGHT;
  let range = data.range, width, delayAxis, visible;

  // Places are in pixels from the top. Events that truly overlap get rows of their own, and claims a thin one.
  function arrange() {
    const found = data.lanes.map(() => ({ ends: [], events: [] }));
    for (const event of events) {
      const { ends, events: own } = found[event.lane];
      own.push(event);
      if (event.open) continue;
      const free = ends.findIndex((end) => end <= event.start + 1); // starts are known only to the second
      event.row = free >= 0 ? free : ends.length < MOST_ROWS ? ends.length : ends.indexOf(Math.min(...ends));
      ends[event.row] = Math.max(ends[event.row] ?? 0, event.end);
    }
    const room = found.length > 8 ? 18 : found.length > 3 ? 30 : 46;
    let top = 0;
    for (const lane of found) {
      const row = Math.max(room / Math.max(lane.ends.length, 1), 9);
      const [first, claims] = [top + LABEL + 4, top + LABEL + 4 + row * lane.ends.length];
      for (const event of lane.events) {
        event.top = event.open ? claims + 4 : first + event.row * row;
        event.bottom = event.open ? claims + 8 : event.top + row - 1;
      }
      lane.top = top;
      top = claims + (lane.events.some((event) => event.open) ? 14 : 6);
    }
    return { lanes: found, height: top };
  }

  const perPixel = () => (range[1] - range[0]) / width;
  const xOf = (time) => (time - range[0]) / perPixel();
  const yOf = (delay) => plotHeight - (DELAY_HEIGHT * (delay - delayAxis.range[0])) / (delayAxis.range[1] - delayAxis.range[0]);
  const seriesOf = (place) => `series-${place < COLOURS ? place : "rest"}`;
  const toneOf = (event) => (event.failed ? "error" : seriesOf(event[colouring.value]));
  // In the order of painting, so that nothing hides the heaviest event or an error.
  const TONES = [...Array(COLOURS + 1).keys()].map(seriesOf).reverse().concat("error");

  function paint() {
    const [across, down] = [plot.clientWidth, plotHeight + MARGIN.t + MARGIN.b];
    const scale = Math.min(devicePixelRatio, LARGEST_CANVAS / down);
    Object.assign(canvas, { width: across * scale, height: down * scale });
    Object.assign(canvas.style, { width: `${across}px`, height: `${down}px` });
    const pen = canvas.getContext("2d");
    pen.setTransform(scale, 0, 0, scale, MARGIN.l * scale, MARGIN.t * scale);
    const triangle = (...corners) => {
      pen.beginPath();
      for (const corner of corners) pen.lineTo(...corner);
      pen.fill();
    };
    paintDensity(pen);
    for (const tone of TONES) {
      pen.fillStyle = colour(tone);
      for (const event of visible.filter((event) => toneOf(event) === tone)) {
        const { top, bottom, open, failed, delay } = event;
        const [left, right] = [Math.max(xOf(event.start), 0), Math.min(xOf(event.end), width)];
        const seam = right - left > 4 && !open ? 1 : 0;
        pen.fillRect(left, top, Math.max(right - left - seam, failed ? 2 : 1), bottom - top);
        if (open) triangle([right, top - 3], [right, bottom + 3], [right + 8, (top + bottom) / 2]);
        if (failed) triangle([left - 3, top - 7], [left + 5, top - 7], [left + 1, top - 1]);
        if (delay === null || event.start < range[0]) continue;
        pen.beginPath();
        pen.arc(left, yOf(delay), visible.length > 2000 ? 1.5 : 2.75, 0, 2 * Math.PI);
        pen.fill();
      }
    }
  }

  // The events that are not plotted: a bar for each slice of the period, stacked by name.
  function paintDensity(pen) {
    for (const { start, end, counts } of slices) {
      const [left, right] = [Math.max(xOf(start), 0), Math.min(xOf(end), width)];
      let top = lanesHeight;
      for (const [name, count] of right - left > 1 ? counts : []) {
        const height = (DENSITY_HEIGHT * count) / (end - start) / peak;
        pen.fillStyle = colour(seriesOf(colouring.value === "name" ? name : COLOURS));
        pen.fillRect(left, (top -= height), right - left - 1, height);
      }
    }
  }

  async function draw() {
    visible = events.filter((event) => event.end >= range[0] && event.start <= range[1]);
    const started = visible.filter((event) => event.start >= range[0]);
    delayAxis = valueAxis(started.map((event) => event.delay), "seconds");
    MARGIN.l = roomFor(delayAxis);
    width = plot.clientWidth - MARGIN.l - MARGIN.r;

    const label = (text, y, more) => ({ text: asPlotlyText(text), x: 0, xref: "paper", xanchor: "left", y, yref: "y2", yanchor: "top", showarrow: false, borderpad: 0, ...more });
    const fitted = (text) => (text.length > width / 6.5 ? `…${text.slice(-Math.floor(width / 6.5))}` : text);
    const layout = {
      ...baseLayout(plot.clientWidth, plotHeight + MARGIN.t + MARGIN.b, MARGIN),
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger must be able to scroll
      xaxis: { ...timeAxis(range, width), showgrid: true, gridcolor: colour("inset") },
      yaxis: { ...delayAxis, domain: [0, DELAY_HEIGHT / plotHeight] },
      yaxis2: { type: "linear", range: [lanesHeight, 0], domain: [1 - lanesHeight / plotHeight, 1], visible: false, fixedrange: true },
      annotations: [
        ...lanes.map((lane, place) => label(fitted(data.lanes[place]), lane.top + 6)),
        ...(slices.length ? [label(fill(texts.density, { rate: formatValue(Math.ceil(peak * 60), "count") }), densityTop + 6)] : []),
        label(texts.delay, DELAY_HEIGHT / plotHeight, { yref: "paper", yanchor: "bottom", yshift: 4 }),
      ],
    };
    const placeholders = ["y", "y2"].map((yaxis) => ({ x: [null], y: [null], yaxis })); // or it draws no axes
    paint(); // before anything is awaited, since printing does not wait
    await Plotly.react(plot, placeholders, layout, CHART_CONFIG);
    plot.append(canvas);
  }

  function describeColours() {
    const names = colouring.value === "name" ? data.names : data.lanes;
    const entries = names.slice(0, COLOURS).map((name, place) => [name || texts.noName, seriesOf(place)]);
    if (names.length > COLOURS) entries.push([texts.others, "series-rest"]);
    if (events.some((event) => event.failed)) entries.push([texts.error, "series-error"]);
    if (events.some((event) => event.open)) entries.push([texts.claimed, "series-rest open"]);
    figure.querySelector(".legend").replaceChildren(...entries.map(([name, look]) => {
      const item = element("li", "");
      item.append(element("i", "", `swatch ${look}`), element("bdi", name));
      return item;
    }));
    document.body.classList.toggle("by-lane", colouring.value === "lane");
  }

  function show(since, until) {
    const length = Math.min(Math.max(until - since, 2), data.range[1] - data.range[0]);
    const start = Math.min(Math.max(since, data.range[0]), data.range[1] - length);
    range = [start, start + length];
    draw();
  }

  function placeOf(pointer) {
    const box = plot.getBoundingClientRect();
    return [pointer.clientX - box.left - MARGIN.l, pointer.clientY - box.top - MARGIN.t];
  }

  function describeSliceAt(pointer) {
    const [x, y] = placeOf(pointer);
    const slice = y > densityTop && y < lanesHeight && slices.find(({ start, end }) => xOf(start) <= x && x < xOf(end));
    if (!slice) return undefined;
    const most = [...slice.counts].sort((a, b) => b[1] - a[1]).slice(0, 5);
    return [
      fill(texts.slice, { count: formatValue(slice.total, "count"), since: formatTime(slice.start, "second"), length: formatDuration(slice.end - slice.start) }),
      ...most.map(([name, count]) => `${formatValue(count, "count")} × ${data.names[name]}`),
    ];
  }

  function eventAt(pointer) {
    const [x, y] = placeOf(pointer);
    const outside = (at, from, to) => Math.max(from - at, at - to, 0);
    let found, nearest = 6;
    for (const event of x < -4 || x > width + 4 ? [] : visible) {
      const toBar = Math.hypot(outside(x, xOf(event.start), xOf(event.end)), outside(y, event.top, event.bottom));
      const toDot = event.delay === null ? Infinity : Math.hypot(x - xOf(event.start), y - yOf(event.delay));
      const distance = Math.min(toBar, toDot) - (event.failed ? 1.5 : 0);
      if (distance < nearest) [found, nearest] = [event, distance];
    }
    return found;
  }

  function describe(event) {
    const ran = event.duration === null ? texts.noDuration : fill(texts.ran, { time: formatDuration(event.duration) });
    return [
      data.names[event.name],
      event.open ? texts.claimed : ran,
      ...(event.failed ? [texts.failed] : []),
      fill(event.open ? texts.since : texts.started, { time: formatTime(event.start, "second") }),
      ...(event.delay === null ? [] : [fill(texts.waited, { time: formatDuration(event.delay) })]),
      data.lanes[event.lane],
    ];
  }

  let pressed, tapped;
  plot.addEventListener("pointermove", (pointer) => {
    const event = !pointer.buttons && eventAt(pointer);
    plot.classList.toggle("pointing", Boolean(event && data.link));
    showTip(pointer, event ? describe(event) : describeSliceAt(pointer));
  });
  plot.addEventListener("pointerleave", ({ pointerType }) => pointerType === "touch" || showTip());
  plot.addEventListener("pointerdown", (pointer) => (pressed = pointer.button === 0 && pointer));
  // On the window, since Plotly covers the page while a button is down.
  addEventListener("pointerup", (pointer) => {
    const still = pressed && Math.hypot(pointer.clientX - pressed.clientX, pointer.clientY - pressed.clientY) < 5;
    const event = still && eventAt(pointer);
    pressed = null;
    if (!event) return;
    if (pointer.pointerType === "touch" && tapped !== event) showTip(pointer, [...describe((tapped = event)), texts.tapAgain]);
    else if (data.link) open(data.link + encodeURIComponent(event.id), "_blank", "noreferrer");
  });

  const tools = figure.querySelector(".actions");
  tools.hidden = false;
  tools.addEventListener("click", ({ target: { dataset: { move, zoom } } }) => {
    const [middle, half] = [(range[0] + range[1]) / 2, (range[1] - range[0]) / 2];
    if (move) show(range[0] + move * half, range[1] + move * half);
    else if (zoom) show(...(Number(zoom) ? [middle - zoom * half, middle + zoom * half] : data.range));
  });
  colouring.addEventListener("change", () => (describeColours(), draw()));
  whenLooksChange(draw);
  describeColours();
  draw().then(() => {
    plot.on("plotly_relayout", (change) => "xaxis.range[0]" in change && show(change["xaxis.range[0]"], change["xaxis.range[1]"]));
    plot.classList.add("drawn");
  });
});
