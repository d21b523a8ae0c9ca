"use strict";
// Draws the panels of the report. Tables of rectangles come as columns; names reach the page only as text.

const data = JSON.parse(document.getElementById("data").textContent);
const { colours, records } = data;
const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const number = (value, digits = 0) => value.toLocaleString("en", { maximumFractionDigits: digits });
const moment = (time) => `${number(time, data.timed ? 3 : 0)} ${data.unit}`;
const INK = "#1c1c1c";

let [from, to] = data.window;
let picked = null; // the source line whose instructions stand out

const isExact = () => to <= data.exact;
const isDimmed = (record) => picked !== null && data.lines[records.line[record]] !== picked;

function describe(record) {
  const took = data.timed ? `, ${number(1000 * (records.end[record] - records.start[record]), 1)} ns` : "";
  return `${data.mnemonics[records.mnemonic[record]]} at ${moment(records.start[record])}${took}\n${data.lines[records.line[record]]}`;
}

function interpolate(value, xs, ys) {
  const i = clamp(xs.findLastIndex((x) => x <= value), 0, xs.length - 2);
  return ys[i] + clamp((value - xs[i]) / (xs[i + 1] - xs[i] || 1), 0, 1) * (ys[i + 1] - ys[i]);
}

// A panel has `draw(pen)`, and `explain(time, level, slack)`, where `level` runs from 0 at its foot to 1 at its top.
class Pen {
  constructor(canvas) {
    [this.width, this.height] = [canvas.clientWidth, canvas.clientHeight];
    [canvas.width, canvas.height] = [this.width * devicePixelRatio, this.height * devicePixelRatio];
    this.context = canvas.getContext("2d");
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = "11px system-ui, sans-serif";
    this.context.textAlign = "center";
    this.context.textBaseline = "middle";
  }

  x(time) {
    return ((time - from) / (to - from)) * this.width;
  }

  box(start, end, bottom, top, colour, dimmed = false) {
    if (end < from || start > to) return;
    const [left, right] = [Math.max(this.x(start), 0), Math.min(this.x(end), this.width)];
    this.context.fillStyle = dimmed ? `${colour}30` : colour;
    const [head, foot] = [top, bottom].map((level) => Math.round((1 - level) * this.height)); // or seams would show
    this.context.fillRect(left, head, right - left, Math.max(foot - head, 1));
  }

  rule(time, colour, top = 1) {
    this.context.fillStyle = colour;
    this.context.fillRect(this.x(time) - 0.5, (1 - top) * this.height, 1, this.height);
  }

  text(text, x, y, colour) {
    this.context.fillStyle = colour;
    this.context.fillText(text, x, y);
  }

  overview(image) {
    const [left, right] = data.window.map((time) => this.x(time));
    this.context.imageSmoothingEnabled = right - left < image.width;
    this.context.drawImage(image, left, 0, right - left, this.height);
  }
}

function loaded(source) {
  return source && Object.assign(new Image(), { src: source, onload: () => draw() });
}

const axis = {
  draw(pen) {
    const rough = ((to - from) * 110) / pen.width;
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = Math.max([1, 2, 5, 10].find((factor) => factor * power >= rough) * power, data.timed ? 0 : 1);
    for (let time = Math.ceil(from / step) * step; time <= to; time += step) {
      pen.rule(time, "#666", 0.25);
      pen.text(number(time + 0, 6), clamp(pen.x(time), 14, pen.width - 14), 9, "#666");
    }
  },
  explain: () => "",
};

function curvesPanel({ curves, ceiling, capacity, peak }) {
  const level = (bytes) => bytes / ceiling / 1.12;
  return {
    draw(pen) {
      for (const name of ["reserved", "live", "padding"]) {
        const { context } = pen;
        context.beginPath();
        context.moveTo(-1, pen.height);
        curves[name].forEach((bytes, i) => {
          const [start, end] = [curves.time[i], curves.time[i + 1] ?? curves.time[i]];
          if (end < from || start > to) return;
          for (const time of [start, end]) context.lineTo(pen.x(clamp(time, from, to)), (1 - level(bytes)) * pen.height);
        });
        context.lineTo(pen.width + 1, pen.height);
        context.fillStyle = colours[name];
        context.fill();
      }
      for (let x = 0; x < pen.width && capacity <= ceiling; x += 8) {
        pen.context.fillRect(x, (1 - level(capacity)) * pen.height, 5, 1);
      }
      if (peak.bytes) pen.text("▼", pen.x(peak.time), Math.max((1 - level(peak.bytes)) * pen.height - 4, 4), INK);
    },
    explain(time) {
      const i = Math.max(curves.time.findLastIndex((start) => start <= time), 0);
      const figures = ["reserved", "live", "padding"].map((name) => `${number(curves[name][i])} B ${name}`);
      return `${moment(time)}\n${figures.join("\n")}\n${number(capacity)} B capacity`;
    },
  };
}

function mapPanel({ patches, buffers, addresses, levels, peak, overview }) {
  const image = loaded(overview);
  const level = (address) => interpolate(address, addresses, levels);
  const [bottom, top] = [patches.low.map(level), patches.high.map(level)];
  const range = (low, high) => `0x${low.toString(16)} to 0x${high.toString(16)}`;
  return {
    draw(pen) {
      if (!isExact()) pen.overview(image);
      else {
        for (const b of buffers) pen.box(b.start, b.end, level(b.low), level(b.high), colours.idle);
        patches.state.forEach((state, i) => {
          pen.box(patches.start[i], patches.end[i], bottom[i], top[i], colours[data.states[state]], isDimmed(patches.record[i]));
        });
      }
      for (const edge of levels) pen.box(from, to, edge, edge, "#ffffff");
      if (peak.bytes) pen.rule(peak.time, INK);
    },
    explain(time, height, slack) {
      const inside = (i) => patches.start[i] - slack <= time && time <= patches.end[i] + slack && bottom[i] <= height && height <= top[i];
      const i = patches.state.findLastIndex((_, i) => inside(i));
      if (i >= 0) {
        const [buffer, alias, state] = [buffers[patches.buffer[i]], data.views[patches.view[i]], data.states[patches.state[i]]];
        const title = `${buffer.name}${alias === buffer.name ? "" : ` as ${alias}`}: ${state}`;
        const place = `${number(patches.bytes[i])} B in ${range(patches.low[i], patches.high[i])}`;
        return `${title}\n${place}\n${state === "ready" ? "for " : ""}${describe(patches.record[i])}`;
      }
      const buffer = buffers.findLast((b) => b.start <= time && time <= b.end && level(b.low) <= height && height <= level(b.high));
      if (!buffer) return "";
      return `${buffer.name}${time <= data.exact ? ": idle" : ""}\n${number(buffer.high - buffer.low)} B, ${range(buffer.low, buffer.high)}`;
    },
  };
}

function pipePanel({ work, waits, state, overview }) {
  const image = loaded(overview);
  return {
    draw(pen) {
      if (!isExact()) return pen.overview(image);
      for (const i of waits) pen.box(records.start[i], records.end[i], 0.53, 0.59, colours.waiting, isDimmed(i));
      for (const i of work) {
        const [start, end] = [records.bar[i], records.end[i]];
        const [left, right] = [pen.x(Math.max(start, from)), pen.x(Math.min(end, to))];
        const name = data.mnemonics[records.mnemonic[i]];
        pen.box(start, end, 0.2, 0.92, colours[state], isDimmed(i));
        if (right - left > 4) pen.rule(start, "white");
        if (records.critical[i]) pen.box(start, end, 0.04, 0.15, INK, isDimmed(i));
        if (right - left > 7 * name.length) pen.text(name, (left + right) / 2, pen.height * 0.46, state === "in use" ? INK : "white");
      }
    },
    explain(time, _, slack) {
      const near = (margin) => (i) => records.bar[i] - margin <= time && time <= records.end[i] + margin;
      const record = work.findLast(near(0)) ?? work.find(near(slack)) ?? waits.find(near(0));
      return record === undefined ? "" : describe(record);
    },
  };
}

const panels = new Map([
  [byId("axis"), axis],
  ...data.memories.map((memory, i) => [byId(`curves${i}`), curvesPanel(memory)]),
  ...data.memories.map((memory, i) => [byId(`map${i}`), mapPanel(memory)]),
  ...data.pipes.map((pipe, i) => [byId(`pipe${i}`), pipePanel(pipe)]),
]);

function draw() {
  for (const [canvas, panel] of panels) panel.draw(new Pen(canvas));
  byId("range").textContent = `${number(from, data.timed ? 3 : 0)} to ${moment(to)}`;
}

function show(start, end) {
  const [first, last] = data.window;
  const width = Math.min(Math.max(end - start, data.timed ? 0.002 : 2), last - first);
  from = clamp(start, first, last - width);
  to = Math.min(from + width, last);
  draw();
}

const zoom = (factor, centre = (from + to) / 2) => show(centre - (centre - from) * factor, centre + (to - centre) * factor);
const move = (share) => show(from + (to - from) * share, to + (to - from) * share);

let drag = null; // where the pointer went down, or was last seen while moving the view

function place(element, style) {
  element.hidden = false;
  for (const [name, pixels] of Object.entries(style)) element.style[name] = `${pixels}px`;
}

for (const [canvas, panel] of panels) {
  const timeAt = (x) => from + ((x - canvas.getBoundingClientRect().left) / canvas.clientWidth) * (to - from);
  const hide = () => (byId("tip").hidden = byId("cursor").hidden = true);
  canvas.onpointerdown = (event) => {
    drag = { x: event.clientX, moves: event.shiftKey };
    if (event.isTrusted) canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = ({ clientX: x, clientY: y }) => {
    if (drag?.moves) {
      move((drag.x - x) / canvas.clientWidth);
      drag.x = x;
    }
    const [page, box, tip] = [byId("charts").getBoundingClientRect(), canvas.getBoundingClientRect(), byId("tip")];
    const anchor = drag?.x ?? x;
    place(byId("cursor"), { left: Math.min(anchor, x) - page.left, width: Math.abs(x - anchor), top: byId("bar").offsetTop });
    tip.textContent = drag ? "" : panel.explain(timeAt(x), (box.bottom - y) / box.height, (to - from) / box.width);
    tip.hidden = !tip.textContent;
    if (tip.hidden) return;
    const above = y + tip.offsetHeight + 20 > innerHeight;
    place(tip, { left: clamp(x - page.left + 14, 0, page.width - tip.offsetWidth), top: y - page.top + (above ? -tip.offsetHeight - 12 : 16) });
  };
  canvas.onpointerup = ({ clientX: x }) => {
    if (drag && Math.abs(x - drag.x) > 3) show(timeAt(Math.min(drag.x, x)), timeAt(Math.max(drag.x, x)));
    drag = null;
    hide();
  };
  canvas.onpointercancel = () => (drag = null);
  canvas.onpointerleave = hide;
  canvas.ondblclick = () => show(...data.window);
  canvas.onwheel = (event) => {
    if (event.ctrlKey || event.metaKey) zoom(Math.exp(clamp(event.deltaY, -40, 40) / 100), timeAt(event.clientX));
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) move(event.deltaX / canvas.clientWidth);
    else return;
    event.preventDefault();
  };
}

byId("in").onclick = () => zoom(0.5);
byId("out").onclick = () => zoom(2);
byId("left").onclick = () => move(-0.5);
byId("right").onclick = () => move(0.5);
byId("all").onclick = () => show(...data.window);

const rows = document.querySelectorAll("[data-line]");
for (const row of rows) {
  row.onclick = () => {
    picked = picked === row.dataset.line ? null : row.dataset.line;
    for (const other of rows) other.classList.toggle("picked", other.dataset.line === picked);
    if (picked !== null) byId("pipe0")?.scrollIntoView({ block: "center" });
    draw();
  };
  row.onkeydown = (event) => event.key === "Enter" && row.click();
}

addEventListener("resize", draw);
draw();
