// A metric's samples in the order taken, beside their histogram.
"use strict";

function samplesChart({ sides, span: [low, high], unit }, { width, range }) {
  const longest = d3.max(sides, (side) => side.total);
  const limits = [0.5 - longest / 200, longest * 1.005 + 0.5];
  const [left, right] = range ?? limits;
  const inView = (place) => left <= place && place <= right;
  const pad = (high - low) / 25;
  const axis = quantityAxis([low - pad, high + pad], unit);
  const marginRight = width / 5;
  const perPixel = (right - left) / (width - axis.marginLeft - marginRight);
  const tallest = d3.max(sides, (side) => d3.max(side.counts) / side.total);
  const isBase = (side) => side.name === "base";
  const colorOf = (side) => tint(isBase(side) ? "series-2" : "series-1");
  const fillOf = (side) => `url(#fill-${isBase(side) ? 2 : 1})`;
  const dots = sides.flatMap((side) => side.samples.map((value, i) => {
    return { side, value, x: side.places[i], y: Math.min(Math.max(value, low), high) };
  })).filter(({ x }) => inView(x));
  const bins = sides.flatMap((side) => side.counts.map((count, i) => {
    const [y1, y2] = [i, i + 1].map((edge) => low + ((high - low) * edge) / side.counts.length);
    return { side, count, y1, y2, x2: right + perPixel * (10 + ((marginRight - 12) * count) / side.total / tallest) };
  })).filter(({ count }) => count);
  const marks = [
    Plot.frame({ anchor: "bottom", stroke: tint("line") }),
    Plot.ruleX(sides.at(-1).processEnds.slice(0, -1).map((end) => end + 0.5).filter(inView).slice(0, 50), {
      stroke: tint("second"), strokeDasharray: "1 3",
    }),
    sides.map((side) => Plot.ruleY([side.value], { stroke: colorOf(side), strokeWidth: 1.5, strokeDasharray: isBase(side) ? "6 4" : null })),
    Plot.rect(bins, { x1: () => right + 10 * perPixel, x2: "x2", y1: "y1", y2: "y2", fill: ({ side }) => fillOf(side), opacity: 0.8, insetTop: 0.5 }),
    Plot.dot(dots, {
      className: "points", x: "x", y: "y", r: dots.length > 300 ? 2 : 3, opacity: 0.75, strokeWidth: 1,
      symbol: ({ side, value, y }) => (value !== y ? "triangle" : isBase(side) ? "square" : "circle"),
      rotate: ({ value }) => (value < low ? 180 : 0),
      stroke: ({ side }) => colorOf(side),
      fill: ({ side }) => (isBase(side) ? "none" : colorOf(side)),
    }),
  ];
  const hit = ([px, py], x, y) => {
    if (px > x(right)) {
      const lines = bins.filter((bin) => y(bin.y2) <= py && py < y(bin.y1)).map(({ side, count }) => {
        return `${sides.length > 1 ? `${side.name}: ` : ""}${count} of ${side.total} samples`;
      });
      return lines.length ? { lines } : null;
    }
    const [dot] = marksNear(dots, (each) => Math.hypot(x(each.x) - px, y(each.y) - py), () => 16);
    return dot && { lines: [quantity(dot.value, unit), `sample ${dot.x}, process ${d3.bisectLeft(dot.side.processEnds, dot.x) + 1}`] };
  };
  const ticks = d3.ticks(left, right, width / 120).filter(Number.isInteger);
  const x = { domain: [left, right], ticks, tickFormat: ",d", label: "sample", labelAnchor: "center", labelArrow: false };
  return {
    options: { height: 240, marginTop: 8, marginBottom: 38, marginRight, ...axis, x, marks },
    legend: sides.map((side) => [fillOf(side), `${sides.length > 1 ? `${side.name} ` : ""}${side.statistic} ${quantity(side.value, unit)}`]),
    hit, limits, minSpan: 2,
  };
}
