// What is on show, and a pen that draws it. Names reach the page only as text.

const byId = (id) => document.getElementById(id);
const all = (query, within = document) => [...within.querySelectorAll(query)];
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const formats = [];
const number = (value, digits = 0) => (formats[digits] ??= new Intl.NumberFormat("en", { maximumFractionDigits: digits })).format(value);

let launch = null; // its figures, with `unpacked` cores by number
let from = 0, to = 1;
let shown = []; // the cores that are drawn in full
let picked = {}; // a `line`, an instruction (`core`, `row`), or a `finding` with perhaps a `mark`
let colours = {};

const moment = (time) => (launch.timed ? `${number(time, 3)} µs` : `${number(time)} instructions`);
const stateColour = (state) => colours[STATES[state].replace(" ", "-")];
const channels = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));

function readColours() {
  const style = getComputedStyle(document.documentElement);
  const names = "paper ink dim error idle loading ready in-use storing live padding waiting".split(" ");
  colours = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`).trim()]));
}

function element(tag, properties, ...children) {
  const { dataset, ...rest } = properties, made = Object.assign(document.createElement(tag), rest);
  Object.assign(made.dataset, dataset);
  made.append(...children);
  return made;
}

// The first index from 0 to `count` that passes a test, which all later ones pass too.
function firstWhere(count, passes) {
  let low = 0;
  while (low < count) {
    const middle = (low + count) >> 1;
    if (passes(middle)) count = middle;
    else low = middle + 1;
  }
  return low;
}

// The rows of a track that reach into a span of time.
function rowsIn({ rows }, track, first, last) {
  const begin = firstWhere(track.length, (i) => rows.end[track[i]] >= first);
  return track.slice(begin, Math.max(firstWhere(track.length, (i) => rows.bar[track[i]] > last), begin));
}

// Adds up rectangles by their corners, as raster.py does, so that a pixel gets the share of its time that they cover.
class Coverage {
  constructor(width, height = 1) {
    Object.assign(this, { width, height, stride: width + 2, scale: width / (to - from) });
    this.cells = new Float64Array(this.stride * (height + 1));
  }

  add(start, end, weight = 1, top = 0, bottom = 1) {
    if (end <= from || start >= to) return;
    this.edge(start, weight, top, bottom);
    this.edge(end, -weight, top, bottom);
  }

  edge(time, weight, top, bottom) {
    const x = clamp((time - from) * this.scale, 0, this.width), column = Math.floor(x), late = (x - column) * weight;
    const { cells } = this, above = top * this.stride + column, below = bottom * this.stride + column;
    cells[above] += weight - late;
    cells[above + 1] += late;
    cells[below] -= weight - late;
    cells[below + 1] -= late;
  }

  // By `y * stride + x`.
  shares() {
    const { cells, stride } = this;
    for (let y = 0; y < this.height; y++) {
      for (let at = y * stride, sum = 0; at < (y + 1) * stride; at++) {
        sum += cells[at];
        cells[at] = y ? sum + cells[at - stride] : sum;
      }
    }
    return cells;
  }
}

// Fills RGBA bytes from the shares of some Coverages. Each gets what those before it leave, and the rest is paper.
function mix(bytes, width, shares, paints, paper) {
  for (let pixel = 0; pixel < bytes.length / 4; pixel++) {
    const cell = pixel + 2 * Math.floor(pixel / width);
    let left = 1, red = 0, green = 0, blue = 0;
    for (let layer = 0; layer < shares.length && left > 0; layer++) {
      const share = Math.min(shares[layer][cell], left), paint = paints[layer];
      left -= share;
      red += share * paint[0];
      green += share * paint[1];
      blue += share * paint[2];
    }
    bytes[4 * pixel] = red + left * paper[0];
    bytes[4 * pixel + 1] = green + left * paper[1];
    bytes[4 * pixel + 2] = blue + left * paper[2];
    bytes[4 * pixel + 3] = 255;
  }
}

class Pen {
  constructor(canvas, width, height) {
    [this.width, this.height] = [Math.max(width, 1), Math.max(height, 1)];
    [canvas.width, canvas.height] = [this.width * devicePixelRatio, this.height * devicePixelRatio];
    this.context = canvas.getContext("2d");
    this.context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(this.context, { font: "11px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  }

  x(time) {
    return ((time - from) / (to - from)) * this.width;
  }

  fill(left, top, width, height, colour) {
    this.context.fillStyle = colour;
    this.context.fillRect(left, top, width, height);
  }

  box(start, end, top, height, colour) {
    const left = Math.max(this.x(start), -2), right = Math.min(this.x(end), this.width + 2);
    this.fill(left, top, Math.max(right - left, 1), height, colour);
  }

  // A bar for each pixel, standing on `foot`. What is there at all stays visible.
  bars(shares, foot, height, colour) {
    const tall = (x) => (shares[x] > 1e-6 ? Math.max(Math.round(Math.min(shares[x], 1) * height), 1) : 0);
    this.context.fillStyle = colour;
    for (let x = 0, end = 1; x < this.width; x = end++) {
      while (end < this.width && tall(end) === tall(x)) end++;
      if (tall(x)) this.context.fillRect(x, foot - tall(x), end - x, tall(x));
    }
  }

  frame(start, end, top, height, colour) {
    const left = Math.max(this.x(start), 1), right = Math.min(this.x(end), this.width - 1);
    Object.assign(this.context, { strokeStyle: colour, lineWidth: 2 });
    if (end >= from && start <= to) this.context.strokeRect(left, top, right - left, height);
  }

  text(text, x, y, colour) {
    this.context.fillStyle = colour;
    this.context.fillText(text, x, y);
  }

  // `paint` fills RGBA bytes, four for each CSS pixel.
  pixels(paint) {
    const image = new ImageData(this.width, this.height), sheet = element("canvas", { width: this.width, height: this.height });
    paint(image.data);
    sheet.getContext("2d").putImageData(image, 0, 0);
    this.context.imageSmoothingEnabled = false;
    this.context.drawImage(sheet, 0, 0);
  }
}
