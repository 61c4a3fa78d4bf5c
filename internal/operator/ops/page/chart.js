import { h, svg } from "./dom.js";
import { clock, duration, percent } from "./format.js";

const margin = { left: 46, right: 6, top: 8, bottom: 22 };

// A scale takes the values shown, and gives its ticks and each value's share of the height.
export const shareScale = () => ({ ticks: [0, 0.25, 0.5, 0.75, 1], place: (v) => v, format: percent });

// Hits and misses are orders of magnitude apart, so time is logarithmic.
export function timeScale(values) {
  const powers = (values.length ? values : [0.1, 100]).map(Math.log10);
  const low = Math.floor(Math.min(...powers));
  const span = Math.max(1, Math.ceil(Math.max(...powers)) - low);
  return {
    ticks: Array.from({ length: span + 1 }, (_, i) => 10 ** (low + i)),
    place: (v) => (Math.log10(v) - low) / span,
    format: duration,
  };
}

// Chart draws lines of { name, tone, value(point), area }. A value that is not finite is a gap.
export class Chart {
  #figure; #canvas; #scaleOf; #lines; #view; #pointer;

  constructor(id, scaleOf, lines) {
    this.#figure = document.getElementById(id);
    this.#canvas = this.#figure.querySelector("svg");
    this.#scaleOf = scaleOf;
    this.#lines = lines;
    this.#canvas.onpointermove = (event) => this.#point(event.clientX - this.#canvas.getBoundingClientRect().left);
    this.#canvas.onpointerleave = () => this.#point(undefined);
    new ResizeObserver(() => this.#draw()).observe(this.#canvas);
  }

  // show takes { from, to, points, total }. The legend reads total, or the point under the pointer.
  show(view) {
    this.#view = view;
    this.#draw();
  }

  #point(x) {
    this.#pointer = x;
    this.#draw();
  }

  #draw() {
    if (!this.#view) return;
    const { from, to, points, total } = this.#view;
    const { width, height } = this.#canvas.getBoundingClientRect();
    const scale = this.#scaleOf(this.#lines.flatMap((line) => points.map(line.value)).filter(Number.isFinite));
    const right = width - margin.right, bottom = height - margin.bottom;
    const x = (t) => margin.left + ((t - from) / (to - from)) * (right - margin.left);
    const y = (v) => bottom - scale.place(v) * (bottom - margin.top);
    const distance = (p) => Math.abs(x(p.t) - this.#pointer);
    const pointed = this.#pointer === undefined ? undefined : points.toSorted((a, b) => distance(a) - distance(b))[0];

    this.#canvas.replaceChildren(
      ...scale.ticks.flatMap((v) => [
        svg("line", { class: "grid", x1: margin.left, x2: right, y1: y(v), y2: y(v) }),
        svg("text", { x: margin.left - 8, y: y(v) + 4, "text-anchor": "end" }, scale.format(v)),
      ]),
      ...timeTicks(from, to).map((t) => svg("text", { x: x(t), y: height - 4, "text-anchor": "middle" }, clock(t, "short"))),
      ...this.#lines.toReversed().flatMap((line) => shapes(line, runs(points, line, x, y), bottom)),
      ...(pointed ? [svg("line", { class: "cursor", x1: x(pointed.t), x2: x(pointed.t), y1: margin.top, y2: bottom })] : []),
    );
    this.#figure.querySelector(".legend").replaceChildren(
      ...(pointed ? [h("li", "", clock(pointed.t, "medium"))] : []),
      ...this.#lines.map((line) => h("li", `key ${line.tone}`, `${line.name} `, h("b", "", scale.format(line.value(pointed ?? total))))),
    );
  }
}

function timeTicks(from, to) {
  const minute = 60_000;
  const step = minute * [1, 3, 15].find((minutes) => (to - from) / (minutes * minute) <= 5);
  const ticks = [];
  // A label at the very end would pass the edge.
  for (let t = Math.ceil(from / step) * step; t <= to - step / 4; t += step) ticks.push(t);
  return ticks;
}

// runs returns the stretches of a line that have no gap, as coordinates.
function runs(points, line, x, y) {
  const all = [[]];
  for (const point of points) {
    const value = line.value(point);
    if (Number.isFinite(value)) all.at(-1).push([x(point.t), y(value)]);
    else all.push([]);
  }
  return all.filter((run) => run.length);
}

function shapes(line, stretches, bottom) {
  const path = (kind, parts) => svg("path", { class: `${kind} ${line.tone}`, d: parts.join("") });
  const trace = (run) => `M${run.join("L")}`;
  return [
    path("area", line.area ? stretches.map((run) => `${trace(run)}V${bottom}H${run[0][0]}Z`) : []),
    path("line", stretches.map(trace)),
    path("dots", stretches.filter((run) => run.length === 1).map((run) => `${trace(run)}h0`)),
  ];
}
