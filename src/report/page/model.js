// The profile, what the reader has chosen of it, and its sums. Names only ever become text nodes.
"use strict";

const $ = id => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const LAYERS = ["xen", "kernel", "module", "user", "unsampled"];
const entryCount = data.entries.length / 2;
const view = {
  table: data.tables.find(table => table.samples) ?? data.tables[0] ??
    { id: 0, unit: "ns", idle: 0, lost: 0 },
  range: null, // the first and the last bucket
  account: 0,
  search: "",
  inverted: false,
};

// A frame is a function in one domain, or else a domain, a command or the mark of a cut.
const frames = [];
const frameIds = new Map();

function findFrame(name, image, layer, account) {
  const key = [name, image, layer, account].join("\n");
  if (!frameIds.has(key)) {
    frameIds.set(key, frames.length);
    frames.push({ id: frames.length, name, image, layer, account });
  }
  return frameIds.get(key);
}

// The last layer is for weight that no sample stands for, which most tables do not have.
const shownLayers = () => view.table.unsampled ? LAYERS : LAYERS.slice(0, -1);

const hosts = new Set(data.recordings.map(recording => recording.host));
function accountName(id) {
  const account = data.accounts[id];
  return hosts.size > 1 ? `${account.host}: ${account.label}` : account.label;
}

const contextOf = entry => data.contexts[data.entries[2 * entry]];
const layerOf = entry => data.functions[data.nodes[2 * data.entries[2 * entry + 1] + 1]][2];

// Each entry's frames, outermost first: its groups, and then its functions.
const paths = [[]];
const groupCounts = new Uint8Array(entryCount);
{
  const known = data.accounts.map(() => []);
  for (let entry = 1; entry < entryCount; entry++) {
    const context = contextOf(entry), { account } = context, path = [];
    context.groups ??= [
      data.accounts.length > 2 && "domain " + accountName(account), context.comm,
      context.cut && "[cut]",
    ].filter(Boolean).map(name => findFrame(name, "", "group", account));
    for (let node = data.entries[2 * entry + 1]; node; node = data.nodes[2 * node]) {
      const id = data.nodes[2 * node + 1], [name, image, layer] = data.functions[id];
      path.push(known[account][id] ??= findFrame(name, image, LAYERS[layer], account));
    }
    groupCounts[entry] = context.groups.length;
    paths.push(context.groups.concat(path.reverse()));
  }
}

// The samples in view, by entry. The domains' sums ignore the choice of a domain.
function sumView() {
  const { cells, waits } = data, [first, last] = view.range ?? [0, Infinity];
  const sums = {
    samples: new Float64Array(entryCount), weights: new Float64Array(entryCount), entries: [],
    total: 0, count: 0,
    accounts: data.accounts.map((_, id) =>
      ({ id, layers: LAYERS.map(() => 0), total: 0, samples: 0, waited: 0 })),
  };
  for (let i = 4; i < cells.length; i += 4) {
    if (cells[i + 1] < first || cells[i + 1] > last) continue;
    sums.samples[cells[i]] += cells[i + 2];
    sums.weights[cells[i]] += cells[i + 3];
  }
  for (let i = 3; i < waits.length; i += 3)
    if (waits[i + 1] >= first && waits[i + 1] <= last) sums.accounts[waits[i]].waited += waits[i + 2];
  for (let entry = 1; entry < entryCount; entry++) {
    const { table, account } = contextOf(entry), weight = sums.weights[entry];
    if (table !== view.table.id || !(sums.samples[entry] || weight)) continue;
    sums.accounts[account].layers[layerOf(entry)] += weight;
    sums.accounts[account].total += weight;
    sums.accounts[account].samples += sums.samples[entry];
    if (view.account && account !== view.account) continue;
    sums.entries.push(entry);
    sums.total += weight;
    sums.count += sums.samples[entry];
  }
  return sums;
}

// Adds an entry to a function's total once, however often a recursion repeats the function.
function addOnce(rows, id, entry, sums) {
  const row = rows[id] ??= { frame: frames[id], self: 0, samples: 0, total: 0, entry: 0 };
  if (row.entry !== entry) row.total += sums.weights[entry];
  row.entry = entry;
  return row;
}

function sumFunctions(sums) {
  const rows = new Array(frames.length);
  for (const entry of sums.entries) {
    const path = paths[entry];
    let row;
    for (let i = groupCounts[entry]; i < path.length; i++) row = addOnce(rows, path[i], entry, sums);
    row.self += sums.weights[entry];
    row.samples += sums.samples[entry];
  }
  return rows.filter(Boolean);
}

// step is -1 for callers, and 1 for callees.
function sumRelatives(sums, id, step) {
  const rows = new Array(frames.length);
  for (const entry of sums.entries) {
    const path = paths[entry];
    for (let i = path.indexOf(id); i >= 0; i = path.indexOf(id, i + 1))
      if (i + step >= groupCounts[entry] && i + step < path.length)
        addOnce(rows, path[i + step], entry, sums);
  }
  return rows.filter(Boolean).sort((a, b) => b.total - a.total);
}

function scaled(value, units) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= 1000;
  return value.toFixed(!unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2) + units[unit];
}

function duration(ns) {
  const s = Math.floor(ns / 1e9);
  if (s >= 3600) return `${Math.floor(s / 3600)} h ${Math.floor(s / 60) % 60} min`;
  if (s >= 600) return `${Math.floor(s / 60)} min ${s % 60} s`;
  return scaled(ns, [" ns", " us", " ms", " s"]);
}

const amount = weight => view.table.unit === "ns" ? duration(weight) :
  `${scaled(weight, ["", " k", " M", " G", " T", " P"])} ${view.table.unit}`;
const isFew = samples => samples > 0 && samples < view.table.few;
const marked = (samples, text) => isFew(samples) ? "~" + text : text;
const count = number => number.toLocaleString("en");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const share = (part, whole) =>
  !part ? "\u2013" : part / whole < 0.0005 ? "<0.1%" : (100 * part / whole).toFixed(1) + "%";
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const matches = frame => frame.name.toLowerCase().includes(view.search);

// Sizes and clears a canvas, and gives its pen and the theme's colours.
function prepare(canvas, height) {
  canvas.style.height = height + "px";
  const width = canvas.clientWidth, style = getComputedStyle(canvas), colours = {};
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  for (const name of [...LAYERS, "group", "waiting", "match", "ink", "text", "quiet", "line",
                      "accent", "card"])
    colours[name] = style.getPropertyValue("--" + name);
  return { pen, width, colours };
}

function fillFitted(pen, text, x, y, room) {
  const width = pen.measureText(text).width, kept = Math.floor(text.length * (room - 12) / width);
  if (width <= room) pen.fillText(text, x, y);
  else if (kept > 1) pen.fillText(text.slice(0, kept) + "\u2026", x, y, room);
}

function showTip(event, text) {
  const tip = $("tip");
  tip.hidden = !text;
  tip.textContent = text;
  tip.style.left = "0";
  tip.style.left = Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20) + "px";
  tip.style.top = Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4) + "px";
}
