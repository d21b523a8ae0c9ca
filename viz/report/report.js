// What the pointer and the keys do. Whatever may have to unpack something waits its turn in `settled`.

let settled = Promise.resolve();
let panels = new Map(); // by canvas
let drag = null; // where the pointer went down, or was last seen while moving the view
let drawing = 0; // counts up, and so calls off the rest of an outdated drawing
const pause = () => new Promise((wake) => setTimeout(wake));
const later = (action) => (settled = settled.then(action).catch(reportError));

async function unpacked(id) {
  const { packed, unpacked: cores } = launch;
  return packed[id] && (cores[id] ??= await unpackCore(packed[id].pipes));
}

async function openLaunch(count) {
  const packed = JSON.parse(byId(`data${count}`).textContent), main = byId("launch");
  const figures = await unpack(packed.launch);
  if (launch) main.innerHTML = figures.html ?? firstText;
  launch = { ...figures, packed: packed.cores, unpacked: [] };
  for (const button of all("[data-launch]")) button.closest("tr").classList.toggle("picked", button.dataset.launch === `${count}`);
  [from, to] = launch.window;
  picked = {};
  panels = new Map([[byId("axis"), axisPanel], [byId("cores"), coresPanel()]]);
  await showCores(launch.shown);
  draw();
}

async function showCores(ids) {
  const cores = await Promise.all(ids.map(unpacked)), detail = byId("detail");
  for (const [i, core] of cores.entries()) if (core) core.maps ??= await unpackMemories(launch.packed[ids[i]].memories, core);
  detail.innerHTML = cores.map((core) => core?.html ?? "").join("");
  detail.append(...all(".memories", detail)); // so that the pipes of all lie together
  const lacking = ids.filter((_, i) => !cores[i]).map((id) => launch.cores[id].name);
  if (lacking.length) detail.prepend(element("p", { className: "notice" }, `The page had no room for the instructions of ${lacking.join(" and ")}.`));
  panels = new Map([...panels].slice(0, 2));
  for (const canvas of all("canvas", detail)) {
    const id = Number(canvas.closest("[data-of]").dataset.of), { pipe, curves, map } = canvas.dataset, { maps } = launch.unpacked[id];
    panels.set(canvas, pipe ? pipePanel(id, Number(pipe)) : curves ? curvesPanel(maps[curves]) : mapPanel(id, maps[map]));
  }
  shown = ids;
  byId("core").value = ids[0];
}

// A core comes with one of the other kind from its block, since they work hand in hand.
async function pickCore(id) {
  const { block, cube } = launch.cores[id], partner = launch.cores.findIndex((other) => other.block === block && other.cube !== cube);
  await showCores(partner < 0 ? [id] : [id, partner]);
  pick({ line: picked.line });
}

function draw() {
  readColours();
  byId("range").textContent = `${number(from, launch.timed ? 3 : 0)} to ${moment(to)}`;
  const boxes = [...panels.keys()].map((canvas) => canvas.getBoundingClientRect()), mine = ++drawing; // in one layout
  [...panels].forEach(([canvas, panel], i) => {
    const paint = () => mine === drawing && panel.draw(new Pen(canvas, Math.round(boxes[i].width), Math.round(boxes[i].height)));
    if (boxes[i].bottom > 0 && boxes[i].top < innerHeight) paint();
    else later(() => mine === drawing && pause().then(paint)); // so that what is on the screen shows at once
  });
  drawMarks();
  if (!launch.whole && panels.get(byId("cores")).wantsEveryCore(byId("cores").clientWidth)) {
    launch.whole = true;
    later(async () => {
      await Promise.all(launch.order.map(unpacked));
      draw();
    });
  }
}

let redraw = 0;
function show(start, end) {
  const [first, last] = launch.window, width = Math.min(Math.max(end - start, launch.timed ? 0.004 : 2), last - first);
  from = clamp(start, first, last - width);
  to = Math.min(from + width, last);
  drawing++;
  if (!redraw++) later(() => pause().then(() => ((redraw = 0), draw()))); // once for a burst of events
}

const zoom = (factor, centre = (from + to) / 2) => show(centre - (centre - from) * factor, centre + (to - centre) * factor);
const move = (share) => show(from + (to - from) * share, to + (to - from) * share);
const around = (start, end, room) => show(start - (end - start) * room - 0.002, end + (end - start) * room + 0.002);

function pick(what) {
  picked = what;
  tellPicked();
  markRows(what.line ?? (what.row === undefined ? undefined : launch.chains[launch.unpacked[what.core].rows.site[what.row]][0]));
  show(from, to);
}

function goTo(target) {
  target?.scrollIntoView({ block: "center" });
  target?.focus({ preventScroll: true });
}

const pipeCanvas = (core, pipe) => [...panels].find(([, panel]) => panel.core === core && panel.pipe === pipe)?.[0];

async function pickFinding(finding, index) {
  const { marks, cores } = launch.findings[finding], wanted = index === undefined || cores.includes(marks[index].core) ? cores : [marks[index].core];
  if (!wanted.every((id) => shown.includes(id))) await showCores(wanted);
  const near = marks.filter((mark, i) => wanted.includes(mark.core) && (i === index || i < 2 || mark.kind !== "latest"));
  const [start, end] = [Math.min(...near.map((mark) => mark.start)), Math.max(...near.map((mark) => mark.end))];
  if (end > start) around(start, end, 0.6);
  else show(...launch.window);
  pick({ finding, mark: index });
  const { core, pipe } = marks[index ?? 0];
  goTo(pipeCanvas(core, pipe) ?? byId("cores"));
}

// Picks out a line's instructions, and goes to the first of them that is in view, or else to the very first.
async function pickLine(line) {
  const sites = new Set([...launch.chains.keys()].filter((site) => launch.chains[site].includes(line)));
  const runsIt = (id) => launch.unpacked[id]?.rows.site.some((site) => sites.has(site));
  const elsewhere = [...sites].map((site) => launch.coreOfSite[site]).find((id) => id >= 0);
  if (!shown.some(runsIt) && elsewhere !== undefined) await pickCore(elsewhere);
  const core = shown.find(runsIt);
  if (core === undefined) return pick({ line }), goTo(byId("cores"));
  const { rows } = launch.unpacked[core], first = (test) => rows.site.findIndex((site, row) => sites.has(site) && test(row));
  const row = [first((row) => rows.end[row] >= from && rows.start[row] <= to), first(() => true)].find((row) => row >= 0);
  pickRow(core, row, line);
  goTo(pipeCanvas(core, rows.track[row] >> 1));
}

function pickRow(core, row, line = picked.line) {
  const { bar, end } = launch.unpacked[core].rows, middle = (bar[row] + end[row]) / 2, half = (to - from) / 2;
  if (middle < from || middle > to) show(middle - half, middle + half);
  pick({ core, row, line });
}

// To the next instruction of this pipe, or of the picked line. A pipe that only waits steps through its waits.
function stepAlong({ core: id, pipe }, step) {
  const core = launch.unpacked[id], { end } = core.rows, both = core.tracks.slice(2 * pipe, 2 * pipe + 2).flat().sort((a, b) => end[a] - end[b]);
  const ofLine = picked.line === undefined ? [] : both.filter((row) => !isFaint(core, row));
  const track = [ofLine, core.tracks[2 * pipe], both].find((rows) => rows.length) ?? [];
  const at = picked.core === id ? track.indexOf(picked.row) : -1;
  const row = track[clamp(at < 0 ? firstWhere(track.length, (i) => end[track[i]] > from) : at + step, 0, track.length - 1)];
  if (row !== undefined) pickRow(id, row);
}

function stepAcross(canvas, step) {
  const { order } = launch, focusable = [...panels.keys()].filter((each) => each.tabIndex === 0);
  if (canvas === byId("cores")) later(() => pickCore(order[clamp(order.indexOf(shown[0]) + step, 0, order.length - 1)]));
  else focusable[focusable.indexOf(canvas) + step]?.focus();
}

// Whether the key means anything on this canvas.
function press(key, canvas) {
  const panel = panels.get(canvas), rows = launch.unpacked[picked.core]?.rows;
  const centre = rows && rows.end[picked.row] > from && rows.bar[picked.row] < to ? (rows.bar[picked.row] + rows.end[picked.row]) / 2 : undefined;
  const track = panel?.pipe === undefined ? [...panels.values()].find((each) => each.pipe !== undefined) : panel;
  const action = {
    "+": () => zoom(0.5, centre), "=": () => zoom(0.5, centre), "-": () => zoom(2, centre), 0: () => show(...launch.window),
    ArrowLeft: () => move(-0.25), ArrowRight: () => move(0.25), ArrowUp: () => stepAcross(canvas, -1), ArrowDown: () => stepAcross(canvas, 1),
    n: () => track && stepAlong(track, 1), p: () => track && stepAlong(track, -1), Escape: () => pick({}),
    Enter: () => rows && around(rows.bar[picked.row], rows.end[picked.row], 4),
  }[key.length === 1 ? key.toLowerCase() : key];
  action?.();
  return Boolean(action);
}

function pointed(canvas, { clientX: x, clientY: y }) {
  const box = canvas.getBoundingClientRect(), time = from + ((x - box.left) / box.width) * (to - from);
  return [time, (box.bottom - y) / box.height, (to - from) / box.width];
}

function place(element, style) {
  element.hidden = false;
  for (const [name, pixels] of Object.entries(style)) element.style[name] = `${pixels}px`;
}

const hideTip = () => (byId("tip").hidden = byId("cursor").hidden = true);
const onCanvas = {
  pointerdown(canvas, event) {
    drag = { x: event.clientX, moves: event.shiftKey };
    if (event.isTrusted) canvas.setPointerCapture(event.pointerId);
  },
  pointermove(canvas, event) {
    const { clientX: x, clientY: y } = event, page = byId("charts").getBoundingClientRect(), tip = byId("tip");
    if (drag?.moves) {
      move((drag.x - x) / canvas.clientWidth);
      drag.x = x;
    }
    const anchor = drag?.x ?? x;
    place(byId("cursor"), { left: Math.min(anchor, x) - page.left, width: Math.abs(x - anchor), top: byId("bar").offsetTop });
    tip.textContent = (!drag && panels.get(canvas).at(...pointed(canvas, event)).tip) || "";
    tip.hidden = !tip.textContent;
    const above = y + tip.offsetHeight + 20 > innerHeight;
    if (!tip.hidden) place(tip, { left: clamp(x - page.left + 14, 0, page.width - tip.offsetWidth), top: y - page.top + (above ? -tip.offsetHeight - 12 : 16) });
  },
  pointerup(canvas, event) {
    const { core, row } = drag && !drag.moves ? panels.get(canvas).at(...pointed(canvas, event)) : {};
    const times = [drag?.x, event.clientX].map((clientX) => pointed(canvas, { clientX })[0]);
    if (drag && Math.abs(event.clientX - drag.x) > 3) show(Math.min(...times), Math.max(...times));
    else if (row !== undefined) pick({ core, row, line: picked.line });
    else if (core !== undefined) later(() => pickCore(core));
    drag = null;
    hideTip();
  },
  pointercancel: () => (drag = null),
  pointerout: hideTip,
  dblclick: () => show(...launch.window),
  wheel(canvas, event) {
    if (event.ctrlKey || event.metaKey) zoom(Math.exp(clamp(event.deltaY, -40, 40) / 100), pointed(canvas, event)[0]);
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) move(event.deltaX / canvas.clientWidth);
    else return;
    event.preventDefault();
  },
};
for (const [type, handle] of Object.entries(onCanvas)) {
  byId("launch").addEventListener(type, (event) => panels.has(event.target) && handle(event.target, event), { passive: false });
}

addEventListener("keydown", (event) => {
  const plain = !event.ctrlKey && !event.metaKey && !event.altKey, ours = panels.has(event.target) || (launch && event.key === "Escape");
  if (plain && ours && press(event.key, event.target)) event.preventDefault();
});

addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (!button) return;
  if (button.parentElement.matches("th")) return sortBy(button.parentElement);
  const { key, ...numbers } = button.dataset;
  const { launch: count, core, line, table, card, cause, finding, mark, mention } = Object.fromEntries(Object.entries(numbers).map(([name, text]) => [name, Number(text)]));
  later(async () => {
    if (key) press(key);
    else if (count !== undefined) await openLaunch(count);
    else if (core !== undefined) await pickCore(core), goTo(document.querySelector("#detail canvas"));
    else if (line !== undefined) await pickLine(line);
    else if (card !== undefined) goTo(byId(`finding${card}`));
    else if (cause !== undefined) goTo(byId(`cause${cause}`));
    else if (table !== undefined) goTo(markRows(table)?.querySelector("button") ?? byId(`finding${picked.finding}`) ?? byId("lines"));
    else if (finding !== undefined) await pickFinding(finding, mark ?? (mention === undefined ? undefined : launch.findings[finding].marks.findIndex((each) => each.mention === mention)));
  });
});

addEventListener("change", ({ target }) => later(() => pickCore(Number(target.value))));
addEventListener("toggle", () => later(drawMarks), true);
addEventListener("resize", () => later(() => show(from, to)));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => later(draw));

const firstText = byId("launch").innerHTML;
later(() => openLaunch(byId("launch").dataset.first));
