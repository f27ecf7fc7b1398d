// One metric of one benchmark over the runs, with its levels, noise band and change points.
"use strict";

const BAND_WIDTH = 2; // standard deviations on each side
const MAX_LABELS = 8;
const bandRatio = (metric) => Math.exp(BAND_WIDTH * (metric.noise ?? 0));

// `recent` is how many points show when the chart is not zoomed. `choose` is called with the run that was clicked.
function trendChart({ track, benchmark, metric, points, run: chosen }, { width, range }, recent, choose) {
  const last = Math.max(points.at(-1).run, benchmark.failures.at(-1) ?? 0);
  const padded = (first) => [first - 0.5 - (last - first) / 100, last + 0.5 + (last - first) / 100];
  const [left, right] = range ?? padded(points[Math.max(points.length - recent, 0)].run);
  const inView = (run) => left <= run && run <= right;
  const shown = points.filter(({ run }) => inView(run));
  const band = bandRatio(metric);
  const [low, high] = d3.extent((shown.length ? shown : points).flatMap(({ value, level }) => [value, level * band, level / band]));
  const room = 0.12 * (high - low) || 0.05 * Math.abs(high) || 1;
  const failures = benchmark.failures.filter(inView).map((run) => ({ run, value: low - room * 0.6, failed: true }));
  const levels = metric.levels.map(([start, stop, value]) => ({ x1: points[start].run - 0.5, x2: points[stop - 1].run + 0.5, value }));
  const between = (place) => (points[place - 1].run + points[place].run) / 2;
  const changes = metric.changes.filter(({ place }) => inView(between(place)));
  const toneOf = (change) => tint(change.worse ? "error" : "good");
  const changeX = ({ place }) => between(place);
  const dot = { x: "run", y: "value" };
  const marks = [
    Plot.frame({ anchor: "bottom", stroke: tint("line") }),
    Plot.rect(levels, { className: "band", x1: "x1", x2: "x2", y1: ({ value }) => value / band, y2: ({ value }) => value * band, fill: tint("band"), clip: true }),
    Plot.rectX(changes, { x1: ({ earliest }) => between(earliest), x2: ({ latest }) => between(latest), fill: toneOf, opacity: 0.12, clip: true }),
    Plot.ruleX(changes, { x: changeX, stroke: toneOf, strokeDasharray: "2 3" }),
    Plot.text(changes.slice(-MAX_LABELS), { x: changeX, frameAnchor: "top", dy: -16, text: "size", fill: toneOf, fontWeight: 700 }),
    Plot.ruleY(levels, { x1: "x1", x2: "x2", y: "value", stroke: tint("accent"), strokeWidth: 1.5, clip: true }),
    Plot.dot(shown, { className: "points", ...dot, fill: tint("series-1"), r: shown.length > 300 ? 1.75 : shown.length > 60 ? 2.5 : 3.5 }),
    Plot.dot(failures, { className: "failures", ...dot, symbol: "times", r: 5, stroke: tint("error"), strokeWidth: 2 }),
    Plot.dot([...shown, ...failures].filter(({ run }) => run === chosen), { className: "chosen", ...dot, r: 7, stroke: tint("text") }),
  ];
  const hit = ([px, py], x, y) => {
    const [point] = marksNear([...shown, ...failures], ({ run, value }) => Math.hypot(x(run) - px, y(value) - py), () => 20);
    if (point) return { lines: [point.failed ? "failed" : quantity(point.value, metric.unit), track.runs[point.run].time], click: () => choose(point.run) };
    const [change] = marksNear(changes, (each) => Math.abs(x(changeX(each)) - px), () => 10);
    return change && { lines: [change.size, change.figures, change.commits, ...change.suspects] };
  };
  const ticks = tickRuns(Math.max(Math.ceil(left), 0), Math.min(Math.floor(right), track.runs.length - 1), width);
  const [from, to] = new Set(ticks.map((run) => track.runs[run].time.slice(0, 10))).size === ticks.length ? [0, 10] : [5, 16];
  const x = { domain: [left, right], ticks, tickFormat: (run) => track.runs[run].time.slice(from, to), label: null };
  return {
    options: { height: 310, marginTop: 24, marginRight: 36, ...quantityAxis([low - room, high + room], metric.unit), x, marks },
    hit, limits: padded(0), minSpan: 2,
  };
}

function tickRuns(first, last, width) {
  const count = Math.min(last - first + 1, Math.max(Math.floor(width / 130), 2));
  return d3.range(count).map((i) => Math.round(first + ((last - first) * i) / Math.max(count - 1, 1)));
}
