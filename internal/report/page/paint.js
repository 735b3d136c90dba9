// Paints the bars of the timeline.

/** Makes a fill from a tile that is 5 pixels square. @param {string} ground @param {string} colour @param {number[]} dots */
function pattern(ground, colour, dots) {
  const tile = Object.assign(document.createElement("canvas"), { width: 5, height: 5 });
  const pen = /** @type {CanvasRenderingContext2D} */ (tile.getContext("2d"));
  pen.fillStyle = ground;
  pen.fillRect(0, 0, 5, 5);
  pen.fillStyle = colour;
  for (const dot of dots) pen.fillRect(dot % 5, Math.floor(dot / 5), 1, 1);
  return pen.createPattern(tile, "repeat") ?? colour;
}

/** @param {Timeline} view @param {CanvasRenderingContext2D} pen */
function paint(view, pen) {
  const [page, bad, warn, line] = ["page", "bad", "warn", "line"].map((name) => view.colour(name));
  pen.fillStyle = view.colour("panel");
  if (!view.gap()) pen.fillRect(0, 0, view.width, view.lanes.length * view.pitch);
  else for (const n of view.lanes.keys()) pen.fillRect(0, n * view.pitch, view.width, view.pitch - view.gap());

  /** @type {Record<string, number[][]>} */
  const others = { running: [], unfinished: [], failed: [] };
  pen.fillStyle = view.colour("bar");
  // Lanes that are thinner than a pixel add up, so that the shade is the part of them that is busy.
  const thin = view.pitch < 1;
  if (thin) pen.clearRect(0, 0, view.width, view.lanes.length * view.pitch);
  pen.globalCompositeOperation = thin ? "lighter" : "source-over";
  view.lanes.forEach((lane, n) => {
    /** @type {number[][]} */
    const runs = []; // attempts that are too narrow to tell apart, for each tier
    const flush = (/** @type {number[]} */ [x, y, width, height]) => pen.fillRect(x, y, Math.max(width, thin ? 0 : 0.5), height);
    for (const a of lane.attempts) {
      if (a.to < view.from || a.from > view.to) continue;
      const box = view.box(n, a);
      const run = runs[a.tier];
      if (a.state !== "succeeded") others[a.state]?.push(box);
      else if (box[2] > 4 && view.gap()) flush([box[0], box[1], box[2] - 1, box[3]]);
      else if (run && box[0] - run[0] - run[2] < 0.3) run[2] = box[0] + box[2] - run[0];
      else {
        if (run) flush(run);
        runs[a.tier] = box;
      }
    }
    runs.forEach(flush);
  });
  pen.globalCompositeOperation = "source-over";

  const dots = pattern(page, line, [6, 7, 11, 12]);
  const stripes = pattern(page, warn, [3, 4, 7, 8, 11, 12, 15, 16, 20, 24]);
  for (const { boxes, fill, edge } of [
    { boxes: others.running, fill: dots, edge: line },
    { boxes: others.unfinished, fill: stripes, edge: warn },
  ]) {
    pen.fillStyle = fill;
    pen.strokeStyle = edge;
    for (const [x, y, width, height] of boxes) {
      pen.fillRect(x, y, Math.max(width, 2), height);
      if (height > 4) pen.strokeRect(x + 0.5, y + 0.5, Math.max(width - 1, 1), height - 1);
    }
  }
  // What is unfinished and too small for stripes has a ring.
  pen.fillStyle = page;
  for (const [x, y, width, height] of others.unfinished.filter((box) => box[2] < 5 || box[3] < 4)) {
    pen.beginPath();
    pen.arc(x + width / 2, y + height / 2, 2.5, 0, 2 * Math.PI);
    pen.fill();
    pen.stroke();
  }
  // A failure has a cross inside it, or over it where it is too small for that.
  pen.fillStyle = bad;
  for (const [x, y, width, height] of others.failed) {
    pen.fillRect(x, y, Math.max(width > 4 ? width - 1 : width, 1), height);
    const inside = width >= 9 && height >= 7;
    const [middle, centre, arm] = [x + (width - Number(inside)) / 2, y + height / 2, inside && height < 12 ? 2.2 : 3];
    pen.beginPath();
    for (const side of [-arm, arm]) {
      pen.moveTo(middle - arm, centre - side);
      pen.lineTo(middle + arm, centre + side);
    }
    if (!inside) {
      pen.strokeStyle = page;
      pen.lineWidth = 3.5;
      pen.stroke();
    }
    pen.strokeStyle = inside ? page : bad;
    pen.lineWidth = 1.4;
    pen.stroke();
  }
}
