// The flame graph, with its root at the top. A box's children are summed only once it can be seen.
const flame = (() => {
  const ROW = 19, NARROWEST = 1, ROWS_MAX = 400; // a canvas has a greatest height
  const canvas = $("flame");
  let sums, root, zoomed, cursor, boxes = [];

  function frameAt(entry, depth) {
    const path = paths[entry];
    return path[view.inverted ? path.length - 1 - depth : depth];
  }

  function childrenOf(parent) {
    if (parent.children) return parent.children;
    const children = new Map();
    for (const entry of parent.entries) {
      const id = frameAt(entry, parent.depth);
      if (id === undefined) continue;
      let child = children.get(id);
      if (!child) {
        child = { frame: frames[id], parent, depth: parent.depth + 1, entries: [], weight: 0, samples: 0 };
        children.set(id, child);
      }
      child.entries.push(entry);
      child.weight += sums.weights[entry];
      child.samples += sums.samples[entry];
    }
    return parent.children = [...children.values()].sort((a, b) => b.weight - a.weight);
  }

  const lineage = box => box?.parent ? [...lineage(box.parent), box] : [];

  // Stays zoomed on the same stack, as far as the new samples have it.
  function load(newSums, keepsZoom = true) {
    const before = keepsZoom ? lineage(zoomed) : [];
    sums = newSums;
    zoomed = root = { frame: { name: "all", layer: "group" }, depth: 0, entries: sums.entries,
      weight: sums.total, samples: sums.count };
    for (const { frame } of before) {
      const child = childrenOf(zoomed).find(child => child.frame === frame);
      if (!child) break;
      zoomed = child;
    }
    cursor = zoomed;
  }

  function place(box, x, width) {
    // The crowd is the children too narrow to draw. As a blank, it would pass for the box's own time.
    boxes.push(Object.assign(box, { x, width, crowd: 0 }));
    if (box.depth >= zoomed.depth + ROWS_MAX) return;
    for (const child of childrenOf(box)) {
      const childWidth = width * child.weight / box.weight;
      if (childWidth >= NARROWEST) place(child, x, childWidth);
      else box.crowd += childWidth;
      x += childWidth;
    }
    box.crowdEnd = x;
  }

  function describe({ frame, weight, samples }) {
    return [frame.name, `${share(weight, sums.total)}, ${amount(weight)}, ${plural(samples, "sample")}`,
      frame.image && `${frame.image} (${frame.layer}), domain ${accountName(frame.account)}`,
    ].filter(Boolean);
  }

  function status(found) {
    if (!view.search) return cursor === root ? "Click to zoom." : describe(cursor).join(" \u00b7 ");
    let weight = 0;
    for (const entry of sums.entries)
      if (paths[entry].some(id => found[id])) weight += sums.weights[entry];
    return weight ? `Matched: ${share(weight, sums.total)}` : "No match.";
  }

  function draw() {
    boxes = [];
    for (let box = zoomed.parent; box; box = box.parent)
      boxes.push(Object.assign(box, { x: 0, width: canvas.clientWidth, crowd: 0 }));
    place(zoomed, 0, canvas.clientWidth);
    const rows = boxes.reduce((most, box) => Math.max(most, box.depth + (box.crowd ? 2 : 1)), 0);
    const oldWidth = canvas.clientWidth, { pen, width, colours } = prepare(canvas, rows * ROW);
    const found = view.search ? frames.map(matches) : [];
    for (const box of boxes) {
      const y = box.depth * ROW, isFound = found[box.frame.id];
      // A scroll bar may have come or gone.
      for (const key of ["x", "width", "crowd", "crowdEnd"]) box[key] *= width / oldWidth;
      pen.fillStyle = colours.line;
      if (box.crowd) pen.fillRect(box.crowdEnd - box.crowd, y + ROW, box.crowd, ROW - 1);
      pen.globalAlpha = box.depth < zoomed.depth || (view.search && !isFound) ? 0.6 : 1;
      pen.fillStyle = isFound ? colours.match : colours[box.frame.layer];
      pen.fillRect(box.x, y, Math.max(box.width - 1, 0.7), ROW - 1);
      pen.globalAlpha = 1;
      pen.fillStyle = colours.ink;
      if (box.width > 24) fillFitted(pen, box.frame.name, box.x + 4, y + ROW / 2, box.width - 8);
    }
    pen.strokeStyle = colours.text;
    pen.lineWidth = 2;
    if (cursor !== root && boxes.includes(cursor))
      pen.strokeRect(cursor.x + 1, cursor.depth * ROW + 1, cursor.width - 3, ROW - 3);
    $("flame-status").textContent = status(found);
    $("unzoom").disabled = zoomed === root;
  }

  function zoom(box) {
    cursor = zoomed = box;
    if (box.frame.image) chooseFunction(box.frame);
    draw();
  }

  const boxAt = ({ offsetX: x, offsetY: y }) =>
    boxes.find(box => box.depth === Math.floor(y / ROW) && x >= box.x && x < box.x + box.width);

  canvas.onpointermove = event => {
    const box = boxAt(event);
    showTip(event, box ? describe(box).join("\n") : "");
  };
  canvas.onpointerleave = event => showTip(event, "");
  canvas.onclick = event => boxAt(event) && zoom(boxAt(event));
  canvas.onkeydown = event => {
    const row = boxes.filter(box => box.depth === cursor.depth), at = row.indexOf(cursor);
    const moves = { ArrowUp: cursor.parent, ArrowDown: boxes.find(box => box.parent === cursor),
      ArrowLeft: row[at - 1], ArrowRight: row[at + 1], Enter: cursor };
    if (!(event.key in moves)) return;
    event.preventDefault();
    cursor = moves[event.key] ?? cursor;
    if (event.key === "Enter") zoom(cursor);
    else draw();
    const port = $("flame-view"), y = cursor.depth * ROW;
    port.scrollTop = clamp(port.scrollTop, y + ROW - port.clientHeight, y);
  };
  return { load, draw, unzoom: () => zoom(root) };
})();
