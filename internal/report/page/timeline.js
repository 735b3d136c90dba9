// The attempts on each lane, and the clock that the charts of usage share with them.

/**
 * An attempt's tier is its place among those that share a GPU.
 * @typedef {{row: number, number: number, from: number, to: number, state: string, tier: number}} Attempt
 * @typedef {{node: string, name: string, tiers: number, attempts: Attempt[]}} Lane
 */

const LANES_A_PAGE = 32;
const LABEL = 14; // the height that one needs
const STEPS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];

/** @param {Data} data @param {PackedLane} packed @returns {Lane} */
function unpackLane(data, packed) {
  /** @type {number[]} */
  const ends = [];
  let at = 0;
  const attempts = packed.task.map((row, i) => {
    const from = (at + packed.gap[i]) * data.tick;
    at += packed.gap[i] + packed.length[i];
    const to = at * data.tick;
    // The end of one attempt may be noted just after the start of the next.
    let tier = packed.shared ? ends.findIndex((end) => end <= from + data.tick) : 0;
    if (tier < 0) tier = ends.length;
    ends[tier] = to - Math.min(0.1, (to - from) / 2);
    return { row, number: packed.number[i], from, to, state: data.states[packed.state[i]], tier };
  });
  return { node: data.words[packed.node] ?? "", name: packed.name, tiers: Math.max(ends.length, 1), attempts };
}

/** Words a time on the axis exactly. @param {number} seconds */
function clock(seconds) {
  const all = Math.round(seconds * 100);
  const parts = [Math.floor(all / 360000), Math.floor(all / 6000) % 60, (all % 6000) / 100];
  return parts.map((n, i) => (n ? n + "hms"[i] : "")).join("") || "0";
}

class Timeline {
  /** @param {Data} data @param {(row: number) => void} find shows a task in the table */
  constructor(data, find) {
    this.data = data;
    this.find = find;
    this.all = data.lanes.map((lane) => unpackLane(data, lane));
    this.lanes = this.all;
    this.from = 0;
    this.to = data.span;
    this.width = this.pitch = 1;
    /** @type {{lane: number, attempt: Attempt} | undefined} */
    this.chosen = undefined;
    this.hint = byId("readout").textContent;
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("canvas"));
    this.pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    this.picture = document.createElement("canvas"); // all but what follows the pointer

    const states = new Set(this.all.flatMap((lane) => lane.attempts.map((a) => a.state)));
    for (const key of document.querySelectorAll("[data-state]")) {
      key.toggleAttribute("hidden", !states.has(key.getAttribute("data-state") ?? ""));
    }
    byId("time").hidden = false;
    this.offerLanes();
    this.listen();
    this.draw();
  }

  offerLanes() {
    const select = /** @type {HTMLSelectElement} */ (byId("lanes"));
    select.hidden = this.all.length <= LANES_A_PAGE;
    select.add(new Option(`All ${commas(this.all.length)} lanes`));
    const page = (/** @type {number} */ n) => this.all.slice(n * LANES_A_PAGE, (n + 1) * LANES_A_PAGE);
    for (let n = 0; page(n).length; n++) {
      const [first, last] = [page(n)[0], page(n)[page(n).length - 1]];
      select.add(new Option(first.node === last.node ? `${first.node}, from ${first.name}` : `${first.node} to ${last.node}`));
    }
    select.onchange = () => {
      this.lanes = select.selectedIndex ? page(select.selectedIndex - 1) : this.all;
      this.choose(undefined);
      this.draw();
    };
  }

  listen() {
    const move = (/** @type {number} */ early, /** @type {number} */ late) => () => {
      const length = this.to - this.from;
      this.zoom(this.from + early * length, this.to + late * length);
    };
    byId("earlier").onclick = move(-0.5, -0.5);
    byId("later").onclick = move(0.5, 0.5);
    byId("in").onclick = move(0.25, -0.25);
    byId("out").onclick = move(-0.5, 0.5);
    byId("whole").onclick = () => this.zoom(0, this.data.span);
    addEventListener("resize", () => this.draw());
    for (const media of ["(prefers-color-scheme: dark)", "print"]) matchMedia(media).addEventListener("change", () => this.draw());

    let pressed = -1;
    const dragged = (/** @type {PointerEvent} */ e) => pressed >= 0 && Math.abs(e.offsetX - pressed) > 6;
    this.canvas.onpointerdown = (e) => {
      pressed = e.offsetX;
      this.canvas.setPointerCapture(e.pointerId);
      this.point(e);
    };
    this.canvas.onpointermove = (e) => {
      if (!dragged(e)) return this.point(e);
      this.choose(undefined);
      this.pen.fillStyle = "#8885";
      this.pen.fillRect(pressed, 0, e.offsetX - pressed, this.canvas.clientHeight);
    };
    this.canvas.onpointerup = (e) => {
      if (dragged(e)) this.zoom(this.time(Math.min(pressed, e.offsetX)), this.time(Math.max(pressed, e.offsetX)));
      pressed = -1;
    };
    this.canvas.onpointercancel = () => {
      pressed = -1;
    };
    this.canvas.ondblclick = () => this.chosen && this.find(this.chosen.attempt.row);
    this.canvas.onkeydown = (e) => this.key(e);
  }

  /** @param {number} time */
  x(time) {
    return ((time - this.from) / (this.to - this.from)) * this.width;
  }

  /** @param {number} x */
  time(x) {
    return this.from + (x / this.width) * (this.to - this.from);
  }

  /** @param {number} from @param {number} to */
  zoom(from, to) {
    const length = Math.min(Math.max(to - from, this.data.tick * 100), this.data.span);
    this.from = Math.max(0, Math.min((from + to - length) / 2, this.data.span - length));
    this.to = this.from + length;
    this.draw();
  }

  /** The attempt that is closest to a time. @param {Attempt[]} attempts @param {number} time */
  nearest(attempts, time) {
    const distance = (/** @type {Attempt} */ a) => Math.max(a.from - time, time - a.to, 0);
    return attempts.reduce((best, a) => (distance(a) < distance(best) ? a : best), attempts[0]);
  }

  /** @param {PointerEvent} e */
  point(e) {
    const lane = Math.floor(e.offsetY / this.pitch);
    const tier = Math.floor((e.offsetY / this.pitch - lane) * (this.lanes[lane]?.tiers ?? 0));
    const attempt = this.nearest(this.lanes[lane]?.attempts.filter((a) => a.tier === tier) ?? [], this.time(e.offsetX));
    const near = attempt && this.x(attempt.from) - 4 < e.offsetX && e.offsetX < this.x(attempt.to) + 4;
    this.choose(near ? { lane, attempt } : undefined);
  }

  /** @param {KeyboardEvent} e */
  key(e) {
    if (e.key === "Enter" && this.chosen) return this.find(this.chosen.attempt.row);
    if (!e.key.startsWith("Arrow") || e.altKey || e.metaKey) return;
    e.preventDefault();
    const step = this.chosen && (e.key === "ArrowLeft" || e.key === "ArrowUp") ? -1 : 1;
    let { lane, attempt } = this.chosen ?? { lane: -1, attempt: undefined };
    if (attempt && (e.key === "ArrowLeft" || e.key === "ArrowRight")) {
      attempt = this.lanes[lane].attempts[this.lanes[lane].attempts.indexOf(attempt) + step];
    } else {
      do lane += step;
      while (this.lanes[lane]?.attempts.length === 0);
      attempt = this.nearest(this.lanes[lane]?.attempts ?? [], attempt ? (attempt.from + attempt.to) / 2 : this.from);
    }
    if (!attempt) return;
    const half = (this.to - this.from) / 2;
    if (attempt.to < this.from || attempt.from > this.to) this.zoom(attempt.from - half, attempt.from + half);
    this.choose({ lane, attempt });
  }

  /** Outlines an attempt, and says what it is. @param {Timeline["chosen"]} chosen */
  choose(chosen) {
    const { pen, data } = this;
    this.chosen = chosen;
    pen.clearRect(0, 0, this.width, this.canvas.clientHeight);
    pen.drawImage(this.picture, 0, 0, this.width, this.canvas.clientHeight);
    let words = this.hint;
    if (chosen) {
      const { attempt: a, lane } = chosen;
      const [x, y, width, height] = this.box(lane, a);
      pen.strokeStyle = this.colour("ink");
      pen.lineWidth = 1.5;
      pen.strokeRect(x, y, width, height);
      const which = `#${data.tasks.id[a.row]}${a.number > 1 ? `, attempt ${a.number}` : ""} ${a.state}`;
      const when = `${duration(a.to - a.from)} from ${duration(a.from)}`;
      words = [which, when, `${this.lanes[lane].node} ${this.lanes[lane].name}`, data.tasks.command[a.row]].join(" · ");
    }
    if (byId("readout").textContent !== words) byId("readout").textContent = words;
  }

  /** @param {string} name */
  colour(name) {
    return getComputedStyle(this.canvas).getPropertyValue(`--${name}`);
  }

  /** The space between lanes. */
  gap() {
    return this.pitch >= 12 ? 2 : this.pitch >= 4 ? 1 : 0;
  }

  /** @param {number} lane @param {Attempt} a */
  box(lane, a) {
    const height = (this.pitch - this.gap()) / this.lanes[lane].tiers;
    const x = Math.max(this.x(a.from), -2);
    const width = Math.min(this.x(a.to), this.width + 2) - x;
    return [x, lane * this.pitch + a.tier * height, width, height - (a.tier + 1 < this.lanes[lane].tiers && height > 4 ? 1 : 0)];
  }

  draw() {
    const count = this.lanes.length;
    const tallest = this.lanes.some((lane) => lane.tiers > 1) ? 32 : 22;
    this.pitch = count > 256 ? 512 / count : Math.min(tallest, Math.floor(512 / count));
    this.width = Math.max(this.canvas.clientWidth, 1);
    const height = Math.ceil(count * this.pitch);
    this.canvas.style.height = `${height}px`;
    for (const canvas of [this.canvas, this.picture]) {
      canvas.width = Math.ceil(this.width * devicePixelRatio);
      canvas.height = Math.ceil(height * devicePixelRatio);
      canvas.getContext("2d")?.scale(canvas.width / this.width, canvas.height / height);
    }
    paint(this, /** @type {CanvasRenderingContext2D} */ (this.picture.getContext("2d")));
    this.choose(this.chosen);
    this.label();
    this.rule();
  }

  /** Names each lane, or as many nodes as there is room for. */
  label() {
    const each = this.pitch >= LABEL;
    /** @type {HTMLElement[]} */
    const labels = [];
    let free = 0;
    this.lanes.forEach((lane, n) => {
      const top = n * this.pitch;
      const first = lane.node !== this.lanes[n - 1]?.node;
      if (!each && (!first || top < free || top + LABEL > this.lanes.length * this.pitch + 4)) return;
      const label = make("div");
      label.append(make("b", first ? lane.node : ""), make("span", each ? lane.name : ""));
      label.title = each ? `${lane.node} ${lane.name}` : lane.node;
      label.style.top = `${each ? top + (this.pitch - this.gap() - LABEL) / 2 : top}px`;
      labels.push(label);
      free = top + LABEL * 1.7;
    });
    byId("names").replaceChildren(...labels);
  }

  /** Brings the axes, the breaks, the charts and the buttons into line with the zoom. */
  rule() {
    const { from, to, data } = this;
    const least = ((to - from) * (from > 0 ? 80 : 56)) / this.width;
    const step = STEPS.find((s) => s >= least) ?? Math.ceil(least / 86400) * 86400;
    const placed = (/** @type {HTMLElement} */ element, /** @type {number} */ time) => {
      element.style.left = `${(100 * this.x(time)) / this.width}%`;
      return element;
    };
    for (const axis of document.querySelectorAll(".axis")) {
      axis.replaceChildren();
      for (let n = Math.ceil(from / step); this.x(n * step) + 7 * clock(n * step).length < this.width; n++) {
        axis.append(placed(make("span", clock(n * step)), n * step));
      }
    }
    for (const plot of document.querySelectorAll(".plot")) {
      for (const old of plot.querySelectorAll("i")) old.remove();
      plot.append(...data.breaks.filter((time) => time > from && time < to).map((time) => placed(make("i"), time)));
    }
    for (const chart of document.querySelectorAll("[data-bins]")) {
      const scale = Number(chart.getAttribute("data-bins")) / data.span;
      chart.setAttribute("viewBox", `${from * scale} 0 ${(to - from) * scale} 100`);
    }
    const [early, late] = [from > 0, to < data.span - data.tick / 2];
    enable("earlier", early);
    enable("later", late);
    enable("out", early || late);
    enable("whole", early || late);
  }
}
