// The flame graph, with its root at the top. A box's children are summed only once it can be seen.
// Zooming selects samples for the whole page, so the boxes above the zoom are full by themselves.
const flame = (() => {
  const ROW = 19, NARROWEST = 1, ROWS_MAX = 850; // a canvas has a greatest height
  const canvas = canvasOf("flame");

  /**
   * A group is a domain or a command, and has the step that selects it.
   * @typedef {Frame & {step?: Change}} Label
   * @typedef {Tally & {label: Label, parent?: Box, children?: Box[], depth: number, entries: number[],
   *                    x: number, width: number, crowd: number, crowdX: number, crowdMatches: boolean}} Box
   */
  /** @type {Sums} */ let sums;
  /** @type {Box} */ let root;
  /** @type {Box} */ let zoomed;
  /** @type {Box} */ let cursor;
  /** @type {Box[]} */ let boxes = [];
  /** @type {Map<string, Label>} */ const groups = new Map();
  /** @type {Label[][]} */ let groupsByContext = [];

  /** @param {string} name @param {Change} step */
  function group(name, step) {
    const key = JSON.stringify(step), label = groups.get(key) ?? { id: 0, name, image: "", layer: "group", step };
    groups.set(key, label);
    return label;
  }

  /** @param {number} entry */
  function groupsOf(entry) {
    const { account } = contextOf(entry), command = commandOf(contextOf(entry));
    const domain = `${DOMAIN_HEADING.toLowerCase()} ${accountName(account)}`;
    return groupsByContext[data.entries[2 * entry]] ??= [
      ...accountIds.length > 1 ? [group(domain, { domain: account })] : [],
      ...command ? [group(command, { command })] : []];
  }

  /** @param {number} entry @param {number} depth @returns {Label | undefined} */
  function labelAt(entry, depth) {
    const first = groupsOf(entry), stack = stackOf(entry);
    const at = view.inverted ? first.length + stack.length - 1 - depth : depth;
    return at < first.length ? first[at] : stack[at - first.length];
  }

  /** @param {Label} label @param {Box} [parent] @returns {Box} */
  const newBox = (label, parent) => ({ label, parent, depth: parent ? parent.depth + 1 : 0, entries: [],
    x: 0, width: 0, crowd: 0, crowdX: 0, crowdMatches: false, ...noTally() });

  /** @param {Box} parent */
  function childrenOf(parent) {
    if (parent.children) return parent.children;
    /** @type {Map<Label, Box>} */
    const children = new Map();
    for (const entry of parent.entries) {
      const label = labelAt(entry, parent.depth);
      if (!label) continue;
      let child = children.get(label);
      if (!child) children.set(label, child = newBox(label, parent));
      child.entries.push(entry);
      sums.add(child, entry);
    }
    return parent.children = [...children.values()].sort((a, b) => b.weight - a.weight);
  }

  /** @param {Box} box */
  function lineage(box) {
    const labels = [];
    for (let at = box; at.parent; at = at.parent) labels.push(at.label);
    return labels.reverse();
  }

  /** The deepest box that the steps alone lead to. */
  function findZoomed() {
    let box = root, frames = (view.inverted ? view.inner : view.outer).filter(frame => frame !== END).length;
    for (let [only, other] = childrenOf(box); only && !other; [only, other] = childrenOf(box = only)) {
      const { step } = only.label;
      if (step ? !Object.keys(step).every(key => params.has(key)) : frames-- <= 0) break;
    }
    return box;
  }

  /** @param {Sums} newSums */
  function load(newSums) {
    sums = newSums;
    groupsByContext = [];
    root = { ...newBox({ id: 0, name: "all", image: "", layer: "group" }), ...sums.total, entries: sums.entries };
    cursor = zoomed = findZoomed();
  }

  function place() {
    boxes = [Object.assign(root, { x: 0, width: 1 })];
    for (const box of boxes) {
      // The crowd is the children too narrow to draw. As a blank, it would pass for the box's own time.
      Object.assign(box, { crowd: 0, crowdX: box.x, crowdMatches: false });
      for (const child of box.depth < ROWS_MAX ? childrenOf(box) : []) {
        const width = box.width * child.weight / box.weight;
        if (width * canvas.clientWidth >= NARROWEST) {
          boxes.push(Object.assign(child, { x: box.crowdX, width }));
          box.crowdX += width;
        } else {
          box.crowd += width;
          box.crowdMatches ||= child.matched > 0;
        }
      }
    }
  }

  /** @param {Box} box */
  const describe = ({ label, weight, samples }) => [label.name,
    `${share(weight, sums.total.weight)}, ${amount(weight)}, ${plural(samples, "sample")}`,
    label.image && `${label.image} (${label.layer})`];

  /** @param {Label} label */
  const isFound = label => label.step ? "command" in label.step && matches(label.name) : sums.foundFrames[label.id];

  /** @param {Surface} surface @param {Box} box */
  function drawBox({ width: scale, fill, write }, box) {
    const x = box.x * scale, y = box.depth * ROW, width = box.width * scale;
    const isDim = !isFound(box.label) && (box.depth < zoomed.depth || Boolean(view.search));
    if (box.crowd) fill(box.crowdMatches ? "match" : "quiet", box.crowdX * scale, y + ROW, box.crowd * scale, 3);
    fill(isDim ? "dim" : isFound(box.label) ? "match" : box.label.layer, x, y, Math.max(width - 1, 0.7), ROW - 1);
    if (width > 24) write(isDim ? "text" : "ink", box.label.name, x + 4, y + ROW / 2, width - 8);
  }

  function draw() {
    place();
    const surface = prepare(canvas, ((boxes.at(-1)?.depth ?? 0) + 1) * ROW + 3), { width } = surface;
    for (const box of boxes) drawBox(surface, box);
    if (cursor !== root && boxes.includes(cursor))
      surface.outline("text", cursor.x * width + 1, cursor.depth * ROW + 1, cursor.width * width - 3, ROW - 3);
    $("flame-status").textContent =
      cursor === root ? "Click to zoom." : describe(cursor).filter(Boolean).join(" \u00b7 ");
  }

  /** @param {Box} box */
  function zoom(box) {
    const labels = lineage(box), frames = labels.filter(label => !label.step);
    /** @type {Change} */
    const changes = {};
    // A box stands for what is above it, so the steps beneath it are taken back.
    for (const label of lineage(zoomed))
      for (const key in label.step) changes[key] = null;
    for (const label of labels) Object.assign(changes, label.step);
    if (changes.command === null) changes.pid = null;
    if (view.inverted && frames.length < labels.length) frames.push(END);
    if (!view.inverted && frames.length && !changes.command && hasCommands(box)) changes.command = "";
    changes[view.inverted ? "inner" : "outer"] = frames.map(frame => frame.id).join(".") || null;
    if (box.label.image) changes.function = box.label.id;
    change(changes);
  }

  /** Whether a stack without a command has to be told from the same with one. @param {Box} box */
  function hasCommands(box) {
    const { account } = contextOf(box.entries[0]);
    return data.contexts.some(context => context?.account === account && commandOf(context));
  }

  /** @param {MouseEvent} event */
  function boxAt({ offsetX, offsetY }) {
    const x = offsetX / canvas.clientWidth;
    return boxes.find(box => box.depth === Math.floor(offsetY / ROW) && x >= box.x && x < box.x + box.width);
  }

  canvas.onpointermove = event => {
    const box = boxAt(event);
    showTip(event, box && describe(box));
  };
  canvas.onpointerleave = event => showTip(event);
  canvas.onclick = event => {
    const box = boxAt(event);
    if (box) zoom(box);
    showTip(event);
  };
  canvas.onkeydown = event => {
    const row = boxes.filter(box => box.depth === cursor.depth), at = row.indexOf(cursor);
    /** @type {Record<string, Box | undefined>} */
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
  return { load, draw };
})();
