// The timeline. The page holds the events themselves, and those too narrow to see are merged anew at each zoom.
"use strict";

const LANE_PX = 40;
const MIN_BAR_PX = 3;
const COLORED_CATEGORIES = 5;
const SECONDS_PER_PS = 1e-12;

// The page stores picoseconds, and each start as the step from the one before.
function decodeTimeline({ lanes: stored, labels }) {
  const timeByCategory = new Map();
  const lanes = stored.map(({ steps, durations, ...lane }) => {
    const start = d3.cumsum(steps).map((ps) => ps * SECONDS_PER_PS);
    const duration = Float64Array.from(durations, (ps) => ps * SECONDS_PER_PS);
    let latest = -Infinity;
    const reach = start.map((time, i) => (latest = Math.max(latest, time + duration[i])));
    if (!lane.isHost) duration.forEach((time, i) => {
      const { category } = labels[lane.labels[i]];
      if (lane.counts[i] === 1) timeByCategory.set(category, (timeByCategory.get(category) ?? 0) + time);
    });
    return { ...lane, start, duration, reach };
  });
  const categories = d3.sort(timeByCategory.keys(), (category) => -timeByCategory.get(category));
  const [first, last] = [d3.min(lanes, (lane) => lane.start[0]), d3.max(lanes, (lane) => lane.reach.at(-1))];
  return { lanes, labels, categories, limits: [first, Math.max(last, first + 1e-9)] };
}

// A merged bar is as narrow as can be seen, and has the label with the most time in it.
function barsOf(lane, left, right, narrowest) {
  const bars = [];
  let open = null;
  for (let i = d3.bisectLeft(lane.reach, left); i < lane.start.length && lane.start[i] <= right; i++) {
    const [start, duration, count] = [lane.start[i], lane.duration[i], lane.counts[i]];
    if (start + duration < left) continue;
    if (!open || duration >= narrowest || start >= open.start + narrowest) {
      bars.push(open = { lane, start, end: start, count: 0, events: 0, times: new Map() });
    }
    open.end = Math.max(open.end, start + duration);
    open.count += count;
    open.events += 1;
    if (count === 1) open.times.set(lane.labels[i], (open.times.get(lane.labels[i]) ?? 0) + duration);
    if (duration >= narrowest) open = null;
  }
  return bars;
}

// The range that shows an op's longest event.
function rangeOfOp({ lanes, labels }, op) {
  let longest = null;
  for (const lane of lanes) lane.duration.forEach((duration, i) => {
    const isLonger = labels[lane.labels[i]].op === op && lane.counts[i] === 1 && duration > (longest?.duration ?? -1);
    if (isLonger) longest = { start: lane.start[i], duration };
  });
  return longest && [longest.start - longest.duration / 2, longest.start + longest.duration * 1.5];
}

function timelineChart({ lanes, labels, categories, limits }, chart, openOps) {
  const [left, right] = chart.range ?? limits;
  const perPixel = (right - left) / (chart.width - 4);
  const colored = categories.slice(0, COLORED_CATEGORIES);
  const fillOf = (category) => `url(#fill-${colored.indexOf(category) + 1 || COLORED_CATEGORIES + 1})`;
  const bars = lanes.flatMap((lane, row) => barsOf(lane, left, right, MIN_BAR_PX * perPixel).map((bar) => {
    const label = labels[d3.greatest(bar.times, ([, time]) => time)?.[0]];
    const x1 = Math.max(bar.start, left);
    const x2 = Math.max(Math.min(bar.end, right), x1 + perPixel);
    const fill = !label ? tint("line") : lane.isHost ? tint("host") : fillOf(label.category);
    const text = bar.count > 1 ? `${bar.count.toLocaleString("en-US")} events` : label.name;
    return { ...bar, row, label, x1, x2, fill, text, pixels: (x2 - x1) / perPixel };
  }));
  // An event inside a longer one is drawn over it, and is the one that the pointer finds.
  bars.sort((a, b) => b.pixels - a.pixels);
  const hit = ([px, py], x, y) => {
    const inLane = bars.filter(({ row }) => y(row + 0.4) <= py && py <= y(row + 1)).reverse();
    const [bar] = marksNear(inLane, ({ x1, x2 }) => Math.max(x(x1) - px, px - x(x2), 0), () => 4);
    if (!bar) return null;
    const { label, start, end, text } = bar;
    const when = `${quantity(end - start, "s")}, from ${timeFormat(end, perPixel)(start)}`;
    const zoomIn = () => chart.zoom([start - (end - start) / 10, end + (end - start) / 10]);
    if (bar.events > 1) return { lines: [text, label && `most time in ${label.name}`, when, "Click to zoom in"], click: zoomIn };
    if (!label) return { lines: [text, when, "Merged to keep the page small"] };
    return { lines: [text, label.detail, label.category, when], click: label.op === null ? zoomIn : () => openOps([label.op]) };
  };
  const tickCount = Math.max(chart.width / 150, 2);
  const ticks = d3.ticks(left, right, tickCount).filter((tick) => Math.min(tick - left, right - tick) > 30 * perPixel);
  const marks = [
    Plot.frame({ anchor: "bottom", stroke: tint("line") }),
    Plot.text(lanes, { className: "lanes", y: (_, row) => row + 0.24, frameAnchor: "left", text: ({ name }) => shortened(name, chart.width / 7) }),
    Plot.rect(bars, {
      className: "points", x1: "x1", x2: "x2", y1: ({ row }) => row + 0.45, y2: ({ row }) => row + 0.98, fill: "fill",
      stroke: ({ pixels }) => (pixels > 2 * MIN_BAR_PX ? tint("card") : "none"),
    }),
    Plot.text(bars.filter(({ pixels }) => pixels > 40), {
      className: "names", x: ({ x1, x2 }) => (x1 + x2) / 2, y: ({ row }) => row + 0.72,
      text: ({ text, pixels }) => shortened(text, Math.floor(pixels / 7.5)),
      fill: ({ lane, label }) => tint(lane.isHost || !label ? "text" : "card"),
    }),
  ];
  return {
    options: {
      height: 28 + LANE_PX * lanes.length, marginTop: 0, marginBottom: 28, marginLeft: 2, marginRight: 2, marks,
      x: { domain: [left, right], ticks, tickFormat: timeFormat(right, d3.tickStep(left, right, tickCount)), grid: true, label: null },
      y: { domain: [lanes.length, 0], axis: null },
    },
    legend: [
      ...colored.map((category) => [fillOf(category), shortened(category || "unknown", 30)]),
      ...(categories.length > colored.length ? [[fillOf(null), "all others"]] : []),
      ...(lanes.some((lane) => lane.isHost) ? [[tint("host"), "host work while the device is idle"]] : []),
    ],
    hit, limits, minSpan: 1e-9,
  };
}

// Times from the start of the profile, as in the tables, with the decimals that resolve `step`.
function timeFormat(largest, step) {
  const [factor, unit] = scaleOf(largest, "s");
  const decimals = Math.min(Math.max(-Math.floor(Math.log10(step / factor) + 1e-6), 0), 12);
  return (time) => `${(time / factor).toFixed(decimals)} ${unit}`;
}
