// Unpacks the data and starts the page. The scripts are joined into one module, with this one last.

/**
 * Columns, as data.go writes them. What is not known is -1.
 * @typedef {"id"|"state"|"attempts"|"dir"|"where"|"reason"|"wall"|"cores"|"peak"|"gpuBusy"|"gpuPeak"} Figure
 * @typedef {Record<Figure, number[]> & {command: string[]}} Tasks
 * @typedef {{node: number, name: string, shared: boolean} & Record<"task"|"gap"|"length"|"state"|"number", number[]>} PackedLane
 * @typedef {{states: string[], words: string[], tasks: Tasks, span: number, tick: number, breaks: number[], lanes: PackedLane[]}} Data
 */

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** Makes an element. Its text is never read as HTML. @param {string} tag */
function make(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text }, className ? { className } : {});
}

/** Greys a button out, and leaves it the focus. @param {string} id @param {boolean} able */
function enable(id, able) {
  byId(id).setAttribute("aria-disabled", String(!able));
}

/** @param {number} n */
function commas(n) {
  return n.toLocaleString("en-GB");
}

/** Words seconds as the rest of berth does. @param {number} seconds */
function duration(seconds) {
  const s = Math.round(seconds);
  const two = (/** @type {number} */ n) => String(Math.floor(n) % 60).padStart(2, "0");
  if (seconds < 10) return `${Number(seconds.toFixed(2))}s`;
  if (s < 60) return `${s}s`;
  return s < 3600 ? `${Math.floor(s / 60)}m${two(s)}s` : `${Math.floor(s / 3600)}h${two(s / 60)}m`;
}

/** @returns {Promise<Data>} */
async function unpack() {
  const packed = atob(byId("data").textContent ?? "");
  byId("data").remove();
  const bytes = new Uint8Array(packed.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = packed.charCodeAt(i);
  const data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  for (const steps of [data.tasks.id, ...data.lanes.map((/** @type {PackedLane} */ lane) => lane.task)]) {
    for (let i = 1; i < steps.length; i++) steps[i] += steps[i - 1];
  }
  return data;
}

unpack().then((data) => {
  const table = new Table(data);
  if (document.getElementById("time")) new Timeline(data, (row) => table.find(row));
  byId("waiting").remove();
});
