// Findings over the timeline, and the box that tells of what is picked.

const MARK_WORDS = { ran: "", latest: "the last run of this line before the finding", reached: "the core had got this far", waits: "waits for ever", awaited: "never sets it" };
const BADGE = 20; // pixels across
const MOST_BADGES = 6; // of one finding among all cores

function shape(tag, className, attributes, text = "") {
  const made = document.createElementNS(byId("links").namespaceURI, tag);
  for (const [name, value] of Object.entries({ class: className, ...attributes })) made.setAttribute(name, value);
  made.textContent = text;
  byId("links").append(made);
}

// Where a mark lies in the section: on its core's row among all cores, or on its pipe. Null if that is not on show.
function boxOf(mark, amongAll) {
  const canvas = amongAll ? byId("cores") : document.querySelector(`.pipes[data-of="${mark.core}"] [data-pipe="${mark.pipe}"]`);
  if (!canvas || mark.end < from || mark.start > to) return null;
  const page = byId("charts").getBoundingClientRect(), box = canvas.getBoundingClientRect();
  const [left, right] = [mark.start, mark.end].map((time) => box.left - page.left + clamp((time - from) / (to - from), 0, 1) * box.width);
  const height = amongAll ? box.height / launch.order.length : box.height;
  return { x: left, y: box.top - page.top + (amongAll ? launch.order.indexOf(mark.core) * height : 0), width: Math.max(right - left, 3), height: Math.max(height - 1, 2) };
}

// From a wait to what it waits for it bends out to the side, so that the two arrows of a circle stay apart.
function arrow(source, target, tone, waits) {
  const down = target.y >= source.y, middle = (box) => box.y + box.height / 2;
  const right = Math.min(source.x + source.width, target.x + target.width), left = Math.max(source.x, target.x);
  const [x1, x2] = waits ? [0, 0].fill(right - (right - left) * (down ? 0.12 : 0.3)) : [source, target].map((box) => box.x + box.width / 2);
  const [y1, y2] = waits ? [middle(source), middle(target)] : [source.y + down * source.height, target.y + !down * target.height];
  const bend = waits ? (down ? 14 : -14) : 0, turn = (Math.atan2((y2 - y1) / 2, (x2 - x1) / 2 - bend) * 180) / Math.PI;
  shape("path", tone, { d: `M${x1} ${y1}Q${(x1 + x2) / 2 + bend} ${(y1 + y2) / 2} ${x2} ${y2}` });
  shape("path", `${tone} head`, { d: "M-1 0l-6 -3v6z", transform: `translate(${x2} ${y2}) rotate(${turn})` });
}

function drawMarks() {
  const focused = byId("marks").contains(document.activeElement) && document.activeElement.id;
  byId("links").replaceChildren();
  byId("marks").replaceChildren();
  const leftmost = byId("cores").offsetLeft + BADGE, taken = []; // no badge covers a name, or another
  launch.findings.forEach(({ marks, links, mentions, severity, headline }, finding) => {
    for (const amongAll of [true, false]) {
      const boxes = marks.map((mark) => boxOf(mark, amongAll));
      marks.forEach((mark, i) => {
        const box = boxes[i], stuck = mark.kind === "waits" || mark.kind === "awaited";
        if (!box) return;
        shape("rect", `${severity} ${mark.kind}`, box);
        if (!amongAll && stuck && box.width > 100) shape("text", severity, { x: Math.max(box.x, leftmost) + 6, y: box.y + 15 }, MARK_WORDS[mark.kind]);
        if (mark.mention < 0 || (amongAll && i >= MOST_BADGES)) return;
        const title = `Finding ${finding + 1}: ${mentions[mark.mention].note || headline}`, id = `mark-${finding}-${i}-${+amongAll}`;
        const badge = element("button", { id, title, ariaLabel: title, className: `badge ${severity}`, dataset: { finding, mark: i } }, finding + 1);
        let left = Math.max(box.x - 2, leftmost);
        while (taken.some((other) => other.y === box.y && Math.abs(other.left - left) < BADGE)) left += BADGE;
        taken.push({ left, y: box.y });
        Object.assign(badge.style, { left: `${left}px`, top: `${box.y + box.height / 2}px` });
        byId("marks").append(badge);
      });
      for (const [a, b] of finding === (picked.finding ?? launch.opensOn) ? links : []) {
        const inView = boxes[a] && boxes[b] && boxes[a].y !== boxes[b].y && (shown.includes(marks[a].core) || links.length === 1);
        if (inView) arrow(boxes[a], boxes[b], severity, marks[a].kind === "waits");
      }
    }
  });
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

const paragraph = (...children) => element("p", {}, ...children);
const link = (text, dataset) => element("button", { className: "link", dataset }, text);

function lineText([line, ...callers]) {
  if (line === undefined) return paragraph();
  const [place, source] = launch.lines[line], chain = callers.flatMap((each, i) => [i ? ", " : " called from ", link(launch.lines[each][0], { line: each })]);
  return paragraph(link(place, { table: line }), " ", element("code", {}, source), ...chain);
}

function findingText(finding) {
  const { severity, kind, headline } = launch.findings[finding];
  return element("p", { className: severity }, element("b", { className: "badge" }, finding + 1), " ", link(`${severity}[${kind}]`, { card: finding }), ` ${headline}`);
}

function instructionText({ core: id, row }) {
  const core = launch.unpacked[id], chain = launch.chains[core.rows.site[row]], touched = new Map();
  for (const memory of core.maps ?? []) {
    memory.patches.row.forEach((each, i) => {
      if (each !== row || memory.patches.state[i] === READY) return;
      const name = `${patchName(memory, i)} in ${memory.name}`;
      touched.set(name, (touched.get(name) ?? 0) + memory.patches.bytes[i]);
    });
  }
  const where = `${launch.cores[id].name}, ${launch.pipes[core.rows.track[row] >> 1].name}: `;
  const bytes = [...touched].map(([name, size]) => `${number(size)} B of ${name}`).join(", ");
  const findings = launch.findingsAt[chain[0]] ?? [];
  return [paragraph(element("b", {}, where), headline(core, row), bytes && `; touches ${bytes}`), lineText(chain), ...findings.map(findingText)];
}

function markText({ finding, mark: index }) {
  const { marks, mentions } = launch.findings[finding];
  const told = index === undefined ? marks.filter((mark, i) => mark.mention >= 0 && marks.findIndex((other) => other.mention === mark.mention) === i) : [marks[index]];
  const texts = told.map((mark) => {
    const { site, note } = mentions[mark.mention], text = lineText(launch.chains[site].slice(0, 1));
    text.prepend(element("b", {}, `${launch.cores[mark.core].name}, ${launch.pipes[mark.pipe].name} at ${moment(mark.start)}: `));
    text.append(" ", element("span", { className: "dim" }, [note, MARK_WORDS[mark.kind]].filter(Boolean).join("; ")));
    return text;
  });
  return [findingText(finding), ...texts];
}

function tellPicked() {
  const { line, row, finding } = picked;
  const ofLine = () => [lineText([line]), ...(launch.findingsAt[line] ?? []).map(findingText)];
  const texts = finding !== undefined ? markText(picked) : row !== undefined ? instructionText(picked) : line !== undefined ? ofLine() : [];
  const close = element("button", { className: "link close", dataset: { key: "Escape" } }, "Clear (Esc)");
  byId("picked").replaceChildren(...(texts.length ? [close, ...texts] : []));
}
