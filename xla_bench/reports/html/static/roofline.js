// The roofline, and below it the ops that only move data, which have no place on its logarithmic axes.
"use strict";

const SAME_SPOT_PX = 2;
const decade = (value, round) => 10 ** round(Math.log10(value));
const decadesAround = (values) => [decade(d3.min(values) / 1.5, Math.floor), decade(d3.max(values) * 1.5, Math.ceil)];
const roundQuantity = (unit) => (value) => quantity(value, unit).replace(/\.0+ /, " ");

function logAxis([low, high], count, tickFormat) {
  const powers = d3.range(Math.ceil(Math.log10(low)), Math.log10(high) + 1e-9).map((power) => 10 ** power);
  const ticks = powers.length > 1 ? powers.filter((_, i) => i % Math.ceil(powers.length / count) === 0) : d3.ticks(low, high, 3);
  return { type: "log", domain: [low, high], ticks, tickFormat, tickSize: 0, grid: true, label: null };
}

// The marks and the pointer's answer for dots that have `x` and `y`. `named` are the ops to label.
function opDots(dots, { ops, named, openOps }, [left, right]) {
  const longest = d3.max(dots, (dot) => dot.time);
  const radius = (dot) => 3 + 10 * Math.sqrt(dot.time / longest);
  const shown = dots.filter((dot) => left <= dot.x && dot.x <= right);
  const labelled = shown.filter((dot) => named.includes(dot.op));
  const labels = (textAnchor, dx) => Plot.text(labelled.filter((dot) => dot.x > Math.sqrt(left * right) === dx < 0), {
    className: "names", x: "x", y: "y", dx, textAnchor, text: (dot) => shortened(ops[dot.op].name, 24), fill: tint("text"), stroke: tint("card"),
  });
  const marks = [
    Plot.dot(shown, { className: "points", x: "x", y: "y", r: radius, fill: tint("series-1"), fillOpacity: 0.6, stroke: tint("card"), strokeWidth: 1 }),
    Plot.dot(labelled, { x: "x", y: "y", r: (dot) => radius(dot) + 2, stroke: tint("text") }),
    labels("start", 20),
    labels("end", -20),
  ];
  // The nearest centre answers. Dots that the pointer cannot tell from it answer with it, slowest first.
  const hit = ([px, py], x, y) => {
    const distanceFrom = (a, b) => (dot) => Math.hypot(x(dot.x) - a, y(dot.y) - b);
    const [nearest] = marksNear(shown, distanceFrom(px, py), (dot) => Math.max(radius(dot), 10));
    if (!nearest) return null;
    const here = d3.sort(marksNear(shown, distanceFrom(x(nearest.x), y(nearest.y)), () => SAME_SPOT_PX), (dot) => -dot.time);
    const [{ op, flopRate, byteRate }, ...others] = here;
    const rates = [flopRate && quantity(flopRate, "FLOP/s"), quantity(byteRate, "B/s")].filter(Boolean).join(", ");
    const more = others.length && `and ${others.length} more here: ${shortened(others.map((dot) => ops[dot.op].name).join(", "), 80)}`;
    return { lines: [ops[op].name, rates, more], click: () => openOps(here.map((dot) => dot.op)) };
  };
  return { marks, hit };
}

function rooflineChart({ points, bandwidth, roofs }, { width, range }, context) {
  const dots = points.filter((point) => point.flopRate).map((point) => ({ ...point, x: point.intensity, y: point.flopRate }));
  const ridgeOf = (peak) => (bandwidth ? peak / bandwidth : 0);
  const limits = decadesAround([...dots.map((dot) => dot.x), ...roofs.map(ridgeOf).filter(Boolean)]);
  const [left, right] = range ?? limits;
  const top = d3.max(roofs) ?? right * bandwidth;
  const { marks, hit } = opDots(dots, context, [left, right]);
  const line = (ends) => Plot.line(ends, { stroke: tint("second"), clip: true });
  const words = (text, x, y) => Plot.text([[x, y]], { text: () => text, textAnchor: "end", dy: -9, clip: true });
  const roofMarks = roofs.map((peak) => [line([[ridgeOf(peak) || left, peak], [limits[1], peak]]), words(quantity(peak, "FLOP/s"), right, peak)]);
  if (bandwidth) {
    const middle = Math.sqrt(left * ridgeOf(top));
    roofMarks.push(line([[limits[0], limits[0] * bandwidth], [ridgeOf(top), top]]), words(quantity(bandwidth, "B/s"), middle, middle * bandwidth));
  }
  const x = { ...logAxis([left, right], width / 80, d3.format(",~r")), label: "arithmetic intensity (FLOP/B)", labelAnchor: "center", labelArrow: false };
  const y = logAxis(decadesAround([...dots.map((dot) => dot.y), ...(top ? [top] : [])]), 8, roundQuantity("FLOP/s"));
  return { options: { height: 340, marginLeft: 86, marginTop: 10, marginBottom: 38, x, y, marks: [roofMarks, marks] }, hit, limits, minSpan: limits[0] / 1000 };
}

function bandwidthChart({ points, bandwidth }, { width, range }, context) {
  const dots = points.filter((point) => !point.flopRate).map((point) => ({ ...point, x: point.byteRate, y: 0 }));
  const limits = decadesAround([...dots.map((dot) => dot.x), ...(bandwidth ? [bandwidth] : [])]);
  const { marks, hit } = opDots(dots, context, range ?? limits);
  const roof = bandwidth && [
    Plot.ruleX([bandwidth], { stroke: tint("second"), strokeWidth: 1.5, clip: true }),
    Plot.text([bandwidth], { x: (peak) => peak, frameAnchor: "top", textAnchor: "end", dx: -4, text: (peak) => `peak ${quantity(peak, "B/s")}`, clip: true }),
  ];
  const x = logAxis(range ?? limits, width / 110, roundQuantity("B/s"));
  return {
    options: { height: 90, marginLeft: 30, marginRight: 30, marginTop: 0, x, y: { domain: [-1, 1.4], axis: null }, marks: [roof, marks] },
    hit, limits, minSpan: limits[0] / 1000,
  };
}
