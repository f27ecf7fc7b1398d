// The dialog that shows one op: its figures, its stack, its place on the roofline and its HLO.
"use strict";

function factList(pairs) {
  return make("dl", { className: "facts" }, ...pairs.flatMap(([label, value, unit]) => {
    return [make("dt", {}, label), make("dd", {}, typeof value === "number" ? quantity(value, unit) : value)];
  }));
}

// For a name that several modules use, or dots that lie on each other.
function opChoices(profile, indexes) {
  return [make("ul", { className: "choices-of-op" }, ...indexes.map((index) => {
    const { name, summary } = profile.ops[index];
    return make("li", {}, make("a", { href: `#${profile.anchor}&op=${index}` }, name), make("span", { className: "quiet" }, ` ${summary}`));
  }))];
}

function opDetail(profile, index, openOps) {
  const op = profile.ops[index];
  const part = (title, ...content) => make("section", {}, make("h3", {}, title), ...content);
  const absent = (text) => make("p", { className: "quiet" }, text);
  const range = profile.timeline && rangeOfOp(profile.timeline, index);
  const point = profile.roofline?.points.find((each) => each.op === index);
  const chartElement = make("div", { className: "chart" });
  if (point) {
    const describe = point.flopRate ? rooflineChart : bandwidthChart;
    const chart = new Chart(chartElement, (view) => describe(profile.roofline, view, { ops: profile.ops, named: [index], openOps }));
    requestAnimationFrame(() => chartElement.isConnected && chart.draw());
  }
  const frames = op.stack.map(([frame, isUsers]) => make("li", { className: isUsers ? "strong" : "quiet" }, frame));
  return [
    part(op.timeTitle, factList(op.time), range ? make("a", { href: `#${profile.anchor}&from=${range[0]}&to=${range[1]}` }, "Show in the timeline") : ""),
    part("Op", factList(op.facts)),
    part("Stack", frames.length ? make("ol", { className: "stack" }, ...frames) : absent("The module has no source line for this op.")),
    part("HLO", op.hlo ? make("pre", { className: "hlo", tabIndex: 0 }, op.hlo) : absent(op.whyNoHlo)),
    part("Roofline", op.roofline.length ? factList(op.roofline) : absent("It is not on the roofline: it copies or waits, or its cost is unknown."), point ? chartElement : ""),
  ];
}

function showOps(profile, indexes, openOps) {
  const dialog = byId("op");
  const isOne = indexes.length === 1;
  dialog.querySelector("h2").textContent = isOne ? profile.ops[indexes[0]].name : `${indexes.length} ops`;
  dialog.lastElementChild.replaceChildren(...(isOne ? opDetail(profile, indexes[0], openOps) : opChoices(profile, indexes)));
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}
