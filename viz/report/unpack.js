// Reads what packing.py wrote, and turns a core's differences back into times.

const [IDLE, LOADING, READY, IN_USE, STORING] = [0, 1, 2, 3, 4];
const STATES = ["idle", "loading", "ready", "in use", "storing"];

function fromPlanes(numbers, bytes, width) {
  for (let i = 0, count = numbers.length; i < count; i++) {
    let upper = 0;
    for (let plane = width - 1; plane; plane--) upper = upper * 256 + bytes[plane * count + i];
    const half = upper * 128 + (bytes[i] >> 1);
    numbers[i] = bytes[i] & 1 ? -half - 1 : half;
  }
  return numbers;
}

async function unpack(text) {
  const coded = atob(text), packed = new Uint8Array(coded.length);
  for (let i = 0; i < coded.length; i++) packed[i] = coded.charCodeAt(i);
  const stream = new Response(packed).body.pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const planes = 4 + new DataView(bytes.buffer).getUint32(0, true);
  function column([offset, count, width]) {
    const numbers = width <= 4 ? new Int32Array(count) : new Float64Array(count);
    return width ? fromPlanes(numbers, bytes.subarray(planes + offset), width) : numbers;
  }
  return JSON.parse(new TextDecoder().decode(bytes.subarray(4, planes)), (_, value) => (value?.$column ? column(value.$column) : value));
}

// A row runs from `start` to `end`, and has its track to itself from `bar`. `tracks[2 * pipe]` lists a pipe's
// instructions and `tracks[2 * pipe + 1]` its waits, by their ends.
async function unpackCore(text) {
  const core = await unpack(text), { rows, rate } = core, count = rows.track.length;
  const [start, bar, end] = [0, 0, 0].map(() => new Float64Array(count));
  const reached = new Float64Array(16), tracks = Array.from(reached, () => []);
  for (let i = 0; i < count; i++) {
    const track = rows.track[i], begins = reached[track] + rows.gap[i];
    reached[track] = begins + rows.length[i];
    start[i] = (begins - rows.lead[i]) / rate;
    bar[i] = begins / rate;
    end[i] = reached[track] / rate;
    tracks[track].push(i);
  }
  for (const track of tracks) {
    if (track.some((row, i) => i && end[row] < end[track[i - 1]])) track.sort((a, b) => end[a] - end[b]);
  }
  return Object.assign(core, { tracks, rows: { ...rows, start, bar, end } });
}

// Bytes are ready from the end of the instruction that last touched them, and no moment of theirs is counted twice.
async function unpackMemories(text, { rows }) {
  const memories = await unpack(text);
  for (const { patches } of memories) {
    const count = patches.step.length, row = new Int32Array(count);
    const [start, since, end] = [0, 0, 0].map(() => new Float64Array(count));
    for (let i = 0, at = 0; i < count; i++) {
      row[i] = at += patches.step[i];
      const touched = patches.back[i] < 0 ? -Infinity : rows.end[at - patches.back[i]];
      start[i] = patches.state[i] === READY ? touched : rows.start[at];
      end[i] = patches.state[i] === READY ? rows.start[at] : rows.end[at];
      since[i] = Math.min(Math.max(start[i], touched), end[i]);
    }
    Object.assign(patches, { row, start, since, end });
  }
  return memories;
}
