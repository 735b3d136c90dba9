// The table of tasks, a page at a time.

/** @typedef {{name: string, key: Figure|"command", show: (value: number) => string, kind: string}} Column */

const PAGE = 25;

class Table {
  /** @param {Data} data */
  constructor(data) {
    this.data = data;
    this.filter = /** @type {HTMLInputElement} */ (byId("filter"));
    this.state = /** @type {HTMLSelectElement} */ (byId("state"));
    this.order = data.tasks.id.map((_, row) => row);
    this.rows = this.order;
    this.first = 0;
    this.columns = this.chooseColumns();
    for (const column of this.columns) {
      const head = make("th", "", column.kind === "number" ? "number" : "");
      head.appendChild(make("button", column.name)).onclick = () => this.sort(column, head);
      byId("columns").append(head);
    }
    this.state.add(new Option("All states", ""));
    data.states.forEach((name, state) => {
      const count = data.tasks.state.filter((its) => its === state).length;
      if (count) this.state.add(new Option(`${name} (${commas(count)})`, name));
    });
    this.filter.oninput = this.state.onchange = () => this.select();
    byId("previous").onclick = () => this.turn(-PAGE);
    byId("next").onclick = () => this.turn(PAGE);
    byId("pages").hidden = this.order.length <= PAGE;
    byId("tasks").hidden = false;
    this.show();
  }

  /** Leaves out those that would say nothing. */
  chooseColumns() {
    const { tasks, words, states } = this.data;
    const word = (/** @type {number} */ n) => words[n];
    const size = (/** @type {number} */ n) => `${(n % 10240) / 10}${"BKMGTPE"[Math.floor(n / 10240)]}`;
    /** @type {Column[]} */
    const all = [
      { name: "#", key: "id", show: String, kind: "number" },
      { name: "State", key: "state", show: (n) => states[n], kind: "" },
      { name: "Command", key: "command", show: String, kind: "command" },
      { name: "Time", key: "wall", show: (n) => duration(n / 100), kind: "number" },
      { name: "Cores", key: "cores", show: (n) => (n / 100).toFixed(2), kind: "number" },
      { name: "Memory", key: "peak", show: size, kind: "number" },
      { name: "GPU", key: "gpuBusy", show: (n) => `${n}%`, kind: "number" },
      { name: "GPU memory", key: "gpuPeak", show: size, kind: "number" },
      { name: "Attempts", key: "attempts", show: String, kind: "number" },
      { name: "Where", key: "where", show: word, kind: "" },
      { name: "Folder", key: "dir", show: word, kind: "" },
    ];
    return all.filter(({ key }) => key === "command" || tasks[key].some((n) => n >= (key === "attempts" ? 2 : 0)));
  }

  /** Figures start with the largest, and what is unknown is last either way. @param {Column} column @param {HTMLElement} head */
  sort({ key, kind }, head) {
    const { tasks, words } = this.data;
    const before = head.getAttribute("aria-sort");
    const down = before ? before === "ascending" : kind === "number";
    for (const other of byId("columns").children) other.removeAttribute("aria-sort");
    head.setAttribute("aria-sort", down ? "descending" : "ascending");
    const sign = down ? -1 : 1;
    const { compare } = new Intl.Collator("en", { numeric: true });
    if (key === "command") {
      this.order.sort((a, b) => sign * compare(tasks.command[a], tasks.command[b]) || a - b);
    } else {
      let values = tasks[key];
      if (key === "where" || key === "dir") {
        const sorted = words.map((_, n) => n).sort((a, b) => compare(words[a], words[b]));
        const ranks = new Map(sorted.map((n, rank) => [n, rank]));
        values = values.map((n) => ranks.get(n) ?? -1);
      }
      this.order.sort((a, b) => Number(values[a] < 0) - Number(values[b] < 0) || sign * (values[a] - values[b]) || a - b);
    }
    this.select();
  }

  /** Keeps the rows that have the state, and each word of the filter. */
  select() {
    const { tasks, words, states } = this.data;
    const state = states.indexOf(this.state.value);
    this.rows = state < 0 ? this.order : this.order.filter((row) => tasks.state[row] === state);
    for (const term of this.filter.value.toLowerCase().match(/\S+/g) ?? []) {
      const id = /^#\d+$/.test(term) ? Number(term.slice(1)) : -1;
      const has = words.map((word) => word.toLowerCase().includes(term));
      this.rows = this.rows.filter((row) =>
        id >= 0
          ? tasks.id[row] === id
          : has[tasks.where[row]] || has[tasks.reason[row]] || has[tasks.dir[row]] || tasks.command[row].toLowerCase().includes(term),
      );
    }
    this.first = 0;
    this.show();
  }

  /** Goes to one task. @param {number} row */
  find(row) {
    this.filter.value = `#${this.data.tasks.id[row]}`;
    this.state.value = "";
    this.select();
    this.filter.focus();
  }

  /** @param {number} by */
  turn(by) {
    if (this.first + by < 0 || this.first + by >= this.rows.length) return;
    this.first += by;
    this.show();
  }

  show() {
    const page = this.rows.slice(this.first, this.first + PAGE);
    byId("rows").replaceChildren(...page.map((row) => this.line(row)));
    const range = `${commas(this.first + 1)}–${commas(this.first + page.length)} of ${commas(this.rows.length)}`;
    byId("shown").textContent = page.length ? range : "No task matches.";
    enable("previous", this.first > 0);
    enable("next", this.first + PAGE < this.rows.length);
  }

  /** @param {number} row */
  line(row) {
    const { tasks, words } = this.data;
    const line = make("tr");
    for (const { name, key, show, kind } of this.columns) {
      const value = tasks[key][row];
      const text = typeof value === "string" ? value : value < 0 ? "–" : show(value);
      const cell = line.appendChild(make("td", text, kind));
      if (kind === "number" && key !== "id") cell.dataset.name = name; // a phone shows it in the cell
      if (value === -1) cell.title = "unknown";
      if (key === "state") {
        cell.prepend(Object.assign(make("i", "", `mark ${text}`), { ariaHidden: "true" }));
      } else if (key === "command" && tasks.reason[row] >= 0) {
        cell.append(make("small", words[tasks.reason[row]]));
      }
    }
    return line;
  }
}
