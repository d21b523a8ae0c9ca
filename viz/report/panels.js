// A panel has `draw(pen)`, and `at(time, level, slack)`, which gives the `tip` and perhaps the `core` and `row` there.
// A level runs from 0 at its foot to 1 at its top, and the slack is a pixel's time.

const FAINT = 0.18; // of the instructions of other lines than the picked one
const isFaint = (core, row) => picked.line !== undefined && !launch.chains[core.rows.site[row]].includes(picked.line);
const hex = (address) => `0x${address.toString(16)}`;

function headline({ rows, mnemonics }, row) {
  const took = launch.timed ? `, ${number(1000 * (rows.end[row] - rows.start[row]), 1)} ns` : "";
  return `${mnemonics[rows.mnemonic[row]]} at ${moment(rows.start[row])}${took}${rows.critical[row] ? ", on the critical path" : ""}`;
}

const describe = (core, row) => `${headline(core, row)}\n${launch.lines[launch.chains[core.rows.site[row]][0]]?.join("  ") ?? ""}`;

function busyShares(core, rows, width) {
  const coverage = new Coverage(width);
  for (const row of rows) coverage.add(core.rows.bar[row], core.rows.end[row]);
  return coverage.shares();
}

const axisPanel = {
  draw(pen) {
    const rough = ((to - from) * 110) / pen.width, power = 10 ** Math.floor(Math.log10(rough));
    const step = Math.max([1, 2, 5, 10].find((factor) => factor * power >= rough) * power, launch.timed ? 0 : 1);
    for (let count = Math.ceil(from / step); count * step <= to; count++) {
      pen.fill(pen.x(count * step) - 0.5, 16, 1, 6, colours.dim);
      const label = number(count * step + 0, 6), half = pen.context.measureText(label).width / 2;
      pen.text(label, clamp(pen.x(count * step), half, pen.width - half), 9, colours.dim);
    }
  },
  at: () => ({}),
};

// Zoomed out it needs only the overview, so a long launch opens without unpacking its cores.
function coresPanel() {
  const { cores, order, stripes, steps, overview, window: [first, last] } = launch;
  let count = 0;
  const offsets = cores.map(({ cube }) => (count += stripes[+cube].length) - stripes[+cube].length);
  function shares(id, stripe, pipe, width) {
    const core = launch.unpacked[id];
    if (core && launch.whole) return busyShares(core, rowsIn(core, core.tracks[2 * pipe], from, to), width);
    const coverage = new Coverage(width), step = (last - first) / steps, origin = (offsets[id] + stripe) * steps;
    for (let i = 0; i < steps; i++) {
      if (overview[origin + i]) coverage.add(first + i * step, first + (i + 1) * step, overview[origin + i] / 100);
    }
    return coverage.shares();
  }
  return {
    wantsEveryCore: (width) => ((to - from) / (last - first)) * steps < width / 2,
    draw(pen) {
      const pitch = pen.height / order.length, height = pitch > 4 ? pitch - Math.ceil(pitch / 8) : pitch;
      order.forEach((id, place) => {
        if (cores[id].end > cores[id].start) pen.box(cores[id].start, cores[id].end, Math.round(place * pitch), height, colours.idle);
      });
      pen.pixels((bytes) => {
        order.forEach((id, place) => {
          stripes[+cores[id].cube].forEach((pipe, stripe, { length }) => {
            const [top, bottom] = [stripe, stripe + 1].map((edge) => Math.round(place * pitch + (edge * height) / length));
            if (top === bottom) return;
            const busy = shares(id, stripe, pipe, pen.width), [red, green, blue] = channels(stateColour(launch.pipes[pipe].state));
            for (let y = top; y < bottom; y++) {
              for (let x = 0, at = 4 * y * pen.width; x < pen.width; x++, at += 4) {
                bytes[at] = red, bytes[at + 1] = green, bytes[at + 2] = blue, bytes[at + 3] = 255 * busy[x];
              }
            }
          });
        });
      });
      for (const id of order.length > 1 ? shown : []) pen.frame(from, to, order.indexOf(id) * pitch, Math.max(height, 1), colours.ink);
    },
    at(time, level) {
      const core = order[clamp(Math.floor((1 - level) * order.length), 0, order.length - 1)], { name, start, end, working, instructions } = cores[core];
      return { core, tip: `${name}\n${number(instructions)} instructions\nfrom ${moment(start)} to ${moment(end)}\nworking for ${moment(working)}` };
    },
  };
}

function pipePanel(id, pipe) {
  const core = launch.unpacked[id], { rows } = core, [work, waits] = core.tracks.slice(2 * pipe);
  const { state } = launch.pipes[pipe];
  function drawEach(pen, visible) {
    for (const row of visible) {
      const [start, end, name] = [rows.bar[row], rows.end[row], core.mnemonics[rows.mnemonic[row]]];
      const [left, right] = [pen.x(Math.max(start, from)), pen.x(Math.min(end, to))];
      pen.context.globalAlpha = isFaint(core, row) ? FAINT : 1;
      pen.box(start, end, 2, 17, stateColour(state));
      if (right - left > 4) pen.fill(pen.x(start), 2, 1, 17, colours.paper);
      if (rows.critical[row]) pen.box(start, end, 20, 2, colours.ink);
      if (right - left > 7 * name.length) pen.text(name, (left + right) / 2, 11, state === IN_USE ? "#1c1c1c" : colours.paper);
    }
  }
  function drawShares(pen, visible) {
    const shares = (test) => busyShares(core, visible.filter(test), pen.width);
    pen.context.globalAlpha = FAINT;
    pen.bars(shares(() => true), 19, 17, stateColour(state));
    pen.context.globalAlpha = 1;
    pen.bars(shares((row) => !isFaint(core, row)), 19, 17, stateColour(state));
    pen.bars(shares((row) => rows.critical[row]), 23, 3, colours.ink);
  }
  return {
    core: id, pipe,
    draw(pen) {
      const visible = rowsIn(core, work, from, to), waiting = rowsIn(core, waits, from, to);
      pen.bars(busyShares(core, waiting, pen.width), 11, 1, colours.waiting);
      if (picked.line !== undefined) pen.bars(busyShares(core, waiting.filter((row) => !isFaint(core, row)), pen.width), 13, 5, colours.ink);
      (visible.length < pen.width / 2 ? drawEach : drawShares)(pen, visible);
      pen.context.globalAlpha = 1;
      if (picked.core === id && rows.track[picked.row] >> 1 === pipe) pen.frame(rows.bar[picked.row], rows.end[picked.row], 1, 22, colours.ink);
    },
    at(time, _, slack) {
      const near = (track, margin) => rowsIn(core, track, time - margin, time + margin)[0];
      const row = near(work, 0) ?? near(work, 2 * slack) ?? near(waits, 0);
      return row === undefined ? { tip: `idle at ${moment(time)}` } : { core: id, row, tip: describe(core, row) };
    },
  };
}

function curvesPanel({ patches, reserved, ceiling, capacity, peak }) {
  const top = ceiling * 1.12;
  return {
    draw(pen) {
      const [held, live, padding] = [0, 0, 0].map(() => new Coverage(pen.width));
      reserved.time.forEach((time, i) => held.add(time, reserved.time[i + 1] ?? Infinity, reserved.bytes[i] / top));
      for (let i = 0; i < patches.row.length; i++) {
        live.add(patches.since[i], patches.end[i], patches.bytes[i] / top);
        if (patches.padding[i]) padding.add(patches.since[i], patches.end[i], patches.padding[i] / top);
      }
      for (const [name, curve] of Object.entries({ idle: held, live, padding })) pen.bars(curve.shares(), pen.height, pen.height, colours[name]);
      for (let x = 0; x < pen.width && capacity <= ceiling; x += 8) pen.fill(x, Math.round((1 - capacity / top) * pen.height), 5, 1, colours.ink);
      if (peak.bytes) pen.text("▼", pen.x(peak.time), Math.max((1 - peak.bytes / top) * pen.height - 4, 4), colours.ink);
    },
    at(time) {
      const sum = (sizes) => sizes.reduce((total, size, i) => total + (patches.since[i] <= time && time < patches.end[i] ? size : 0), 0);
      const held = reserved.bytes[reserved.time.findLastIndex((start) => start <= time)] ?? 0;
      const figures = { reserved: held, live: sum(patches.bytes), padding: sum(patches.padding), capacity };
      return { tip: [moment(time), ...Object.entries(figures).map(([name, bytes]) => `${number(bytes)} B ${name}`)].join("\n") };
    },
  };
}

function patchName({ patches, buffers, views }, i) {
  const name = buffers[patches.buffer[i]].name, alias = views[patches.view[i]];
  return alias === name ? name : `${name} as ${alias}`;
}

function mapPanel(id, memory) {
  const core = launch.unpacked[id], { patches, buffers, addresses, levels, peak, capacity } = memory, known = new Map();
  function level(address) {
    if (!known.has(address)) {
      const i = clamp(addresses.findLastIndex((each) => each <= address), 0, addresses.length - 2);
      known.set(address, levels[i] + clamp((address - addresses[i]) / (addresses[i + 1] - addresses[i] || 1), 0, 1) * (levels[i + 1] - levels[i]) || 0);
    }
    return known.get(address);
  }
  const [low, high] = [patches.low, patches.high].map((column) => new Float32Array(column).map(level));
  return {
    draw(pen) {
      const layers = STATES.map(() => new Coverage(pen.width, pen.height)), y = (height) => Math.round((1 - height) * pen.height);
      function add(state, start, end, bottom, top, weight) {
        const head = Math.min(y(top), pen.height - 1);
        layers[state].add(start, end, weight, head, Math.max(y(bottom), head + 1));
      }
      for (const buffer of buffers) add(IDLE, buffer.start, buffer.end, level(buffer.low), level(buffer.high), 1);
      const { state, start, end, row } = patches;
      for (let i = 0; i < low.length; i++) {
        if (end[i] > from && start[i] < to) add(state[i], start[i], end[i], low[i], high[i], isFaint(core, row[i]) ? FAINT : 1);
      }
      const order = [IN_USE, STORING, LOADING, READY, IDLE], paper = channels(colours.paper);
      const shares = order.map((state) => layers[state].shares()), paints = order.map((state) => channels(stateColour(state)));
      pen.pixels((bytes) => mix(bytes, pen.width, shares, paints, paper));
      for (const edge of levels) pen.fill(0, y(edge), pen.width, 1, colours.paper);
      if (peak.bytes) pen.fill(pen.x(peak.time) - 0.5, 0, 1, pen.height, colours.ink);
      if (addresses.at(-1) > capacity) {
        pen.fill(0, 0, pen.width, y(level(capacity)), `${colours.error}38`);
        pen.fill(0, y(level(capacity)) - 1, pen.width, 2, colours.error);
        pen.text(`above this line: past the end of ${memory.name}`, pen.width / 2, Math.max(y(level(capacity)) - 8, 7), colours.ink);
      }
      for (let i = 0; picked.core === id && i < low.length; i++) {
        if (patches.row[i] === picked.row && patches.state[i] !== READY) pen.frame(patches.start[i], patches.end[i], y(high[i]), y(low[i]) - y(high[i]), colours.ink);
      }
    },
    at(time, height, slack) {
      const i = patches.state.findLastIndex((_, i) => patches.start[i] - slack <= time && time <= patches.end[i] + slack && low[i] <= height && height <= high[i]);
      if (i >= 0) {
        const place = `${number(patches.bytes[i])} B in ${hex(patches.low[i])} to ${hex(patches.high[i])}`, row = patches.row[i];
        return { core: id, row, tip: `${patchName(memory, i)}: ${STATES[patches.state[i]]}\n${place}\n${patches.state[i] === READY ? "for " : ""}${describe(core, row)}` };
      }
      const owners = buffers.filter((b) => b.start <= time && time <= b.end && level(b.low) <= height && height <= level(b.high));
      return { tip: owners.map((b) => `${b.name}: idle\n${number(b.high - b.low)} B, ${hex(b.low)} to ${hex(b.high)}`).join("\n") };
    },
  };
}
