// A chart drawn by Observable Plot, with a legend, a tooltip, clicks and zooming along x.
"use strict";

const MIN_DRAG_PX = 6;
const tint = (name) => `var(--${name})`;

// The marks within `reach` of the pointer, nearest first.
function marksNear(marks, distanceOf, reach) {
  const measured = marks.map((mark) => [mark, distanceOf(mark)]);
  return measured.filter(([mark, distance]) => distance <= reach(mark)).sort((a, b) => a[1] - b[1]).map(([mark]) => mark);
}

// `describe(chart)` gives what to draw, for the chart's `width` and zoomed `range` (null if it is not zoomed):
//   options   for Plot.plot
//   legend    [swatch's fill, text] pairs
//   hit       (pointer, x scale, y scale) => { lines, click } for what is under the pointer, if anything
//   limits    the widest range of x, if the chart zooms; `minSpan` is the narrowest
class Chart {
  range = null;

  constructor(element, describe, onZoom) {
    Object.assign(this, { element, describe, onZoom });
    this.legend = make("div", { className: "legend" });
    this.tooltip = make("div", { className: "tooltip", hidden: true });
    this.selection = make("div", { className: "selection", hidden: true });
    this.svg = make("div");
    this.area = make("div", { className: "area" }, this.svg, this.selection, this.tooltip);
    const button = (text, ariaLabel, onclick) => make("button", { ariaLabel, title: ariaLabel, onclick }, text);
    this.reset = button("Reset", "Reset the zoom", () => this.zoom(null));
    this.buttons = make("div", { className: "zoom" },
      button("←", "Pan left", () => this.zoomToFractions(-0.5, 0.5)),
      button("→", "Pan right", () => this.zoomToFractions(0.5, 1.5)),
      button("−", "Zoom out", () => this.zoomToFractions(-1, 2)),
      button("+", "Zoom in", () => this.zoomToFractions(1 / 3, 2 / 3)),
      this.reset);
    element.replaceChildren(make("div", { className: "toolbar" }, this.legend, this.buttons), this.area);
    this.listen();
    new ResizeObserver(() => this.svg.firstChild && element.clientWidth && element.clientWidth !== this.width && this.draw()).observe(element);
  }

  draw() {
    this.width = this.element.clientWidth;
    this.view = this.describe(this);
    const asGiven = { type: "identity" };
    const plot = Plot.plot({ width: this.width, color: asGiven, symbol: asGiven, r: asGiven, ...this.view.options });
    [this.x, this.y] = [plot.scale("x"), plot.scale("y")];
    this.svg.replaceChildren(plot);
    this.legend.replaceChildren(...(this.view.legend ?? []).map(([fill, text]) => {
      const swatch = d3.create("svg").call((svg) => svg.append("rect").attr("width", 12).attr("height", 12).attr("fill", fill));
      return make("span", {}, swatch.node(), text);
    }));
    this.buttons.hidden = !this.view.limits;
    this.reset.disabled = !this.range;
    this.tooltip.hidden = true;
  }

  zoom(range) {
    if (range) {
      const [least, most] = this.view.limits;
      const span = Math.max(range[1] - range[0], this.view.minSpan ?? 0);
      const left = Math.max(least, Math.min((range[0] + range[1] - span) / 2, most - span));
      range = [left, Math.min(left + span, most)];
    }
    this.range = range;
    this.draw();
    this.onZoom?.(range);
  }

  // In pixels, so that a logarithmic axis zooms as evenly as a linear one.
  zoomToFractions(...fractions) {
    this.zoom(fractions.map(d3.interpolate(...this.x.range)).map(this.x.invert));
  }

  hitAt(event) {
    return this.view.hit?.(d3.pointer(event, this.area), this.x.apply, this.y?.apply);
  }

  showTooltip(event) {
    const hit = this.hitAt(event);
    this.tooltip.hidden = !hit;
    this.area.style.cursor = hit?.click ? "pointer" : "";
    if (!hit) return;
    const [x, y] = d3.pointer(event, this.area);
    this.tooltip.replaceChildren(...hit.lines.filter(Boolean).map((line) => make("div", {}, line)));
    const left = Math.max(Math.min(x + 12, this.width - this.tooltip.offsetWidth), 0);
    this.tooltip.style.translate = `${left}px ${y + 16}px`;
  }

  // A vertical swipe and a plain wheel are left to the browser, so that the page always scrolls.
  listen() {
    const xOf = (event) => d3.pointer(event, this.area)[0];
    let dragStart = null;
    let dragged = false;
    const endDrag = () => {
      dragStart = null;
      this.selection.hidden = this.tooltip.hidden = true;
    };
    const handlers = {
      pointerdown: (event) => {
        dragged = false;
        if (!this.view.limits || event.button) return;
        dragStart = xOf(event);
        this.area.setPointerCapture(event.pointerId);
      },
      pointermove: (event) => {
        if (dragStart === null) return this.showTooltip(event);
        const [left, right] = d3.extent([dragStart, xOf(event)]);
        dragged = right - left >= MIN_DRAG_PX;
        this.selection.hidden = !dragged;
        Object.assign(this.selection.style, { left: `${left}px`, width: `${right - left}px` });
      },
      pointerup: (event) => {
        if (dragged && dragStart !== null) this.zoom(d3.extent([dragStart, xOf(event)]).map(this.x.invert));
        endDrag();
      },
      pointercancel: endDrag,
      pointerleave: endDrag,
      click: (event) => dragged || this.hitAt(event)?.click?.(),
      dblclick: (event) => this.range && !this.hitAt(event) && this.zoom(null),
      wheel: (event) => {
        if (!this.view.limits || !(event.ctrlKey || event.metaKey)) return;
        event.preventDefault();
        const at = (xOf(event) - this.x.range[0]) / (this.x.range[1] - this.x.range[0]);
        const factor = 1.02 ** Math.max(Math.min(event.deltaY, 30), -30);
        this.zoomToFractions(at - at * factor, at + (1 - at) * factor);
      },
    };
    for (const [type, handler] of Object.entries(handlers)) this.area.addEventListener(type, handler, { passive: false });
  }
}

// A y axis of quantities, in one unit and with as many decimals as tell its ticks apart.
function quantityAxis(domain, unit) {
  const [factor, label] = scaleOf(d3.max(domain, Math.abs), unit);
  const scale = d3.scaleLinear(domain.map((end) => end / factor), [0, 1]);
  const format = (value) => `${scale.tickFormat(6)(value / factor)} ${label}`;
  const ticks = scale.ticks(6).map((tick) => tick * factor);
  return {
    marginLeft: 12 + 7 * d3.max(ticks, (tick) => format(tick).length),
    y: { domain, ticks, tickFormat: format, tickSize: 0, grid: true, label: null },
  };
}
