// The profile, and the frames that its stacks are made of. Names only ever become text nodes.
"use strict";

/** @type {Data} */
const data = JSON.parse(document.getElementById("data")?.textContent ?? "");
const LAYERS = ["xen", "kernel", "module", "user", "unsampled"];
const OWN_COST = "[xprof]";
const entryCount = data.entries.length / 2;

/** @typedef {{id: number, name: string, image: string, layer: string}} Frame */

/** Functions that read the same are one frame, whatever their domain. @type {Frame[]} */
const framesByFunction = [];
{
  /** @type {Map<string, Frame>} */
  const known = new Map();
  data.functions.forEach((definition, id) => {
    if (!definition) return;
    const [name, image, layer] = definition, key = definition.join("\n");
    framesByFunction[id] = known.get(key) ?? { id, name, image, layer: LAYERS[layer] };
    known.set(key, framesByFunction[id]);
  });
}

/** @param {number} id @param {string} name @param {string} layer */
const addFrame = (id, name, layer) => framesByFunction[id] = { id, name, image: "", layer };
const CUT = addFrame(data.functions.length, "[cut]", "group");
const OWN = addFrame(data.functions.length + 1, OWN_COST, "own");
/** Lies beyond either end of every stack. */
const END = addFrame(data.functions.length + 2, "", "group");

/** @param {number} entry */
const contextOf = entry => data.contexts[data.entries[2 * entry]];
/** @param {number} entry */
const layerOf = entry => data.functions[data.nodes[2 * data.entries[2 * entry + 1] + 1]]?.[2] ?? 0;
/** @param {Context} context */
const isFolded = context => Boolean(context.own) && !view.opensOwn;
/** @param {Context} context */
const commandOf = context => isFolded(context) ? OWN_COST : context.comm;

/** By node, and then again for the stacks that are cut. @type {Frame[][]} */
const knownStacks = new Array(data.nodes.length);
const OWN_STACK = [OWN];

/** Outermost first. @param {number} entry */
function stackOf(entry) {
  const context = contextOf(entry), innermost = data.entries[2 * entry + 1];
  const key = 2 * innermost + context.cut;
  if (isFolded(context)) return OWN_STACK;
  if (knownStacks[key]) return knownStacks[key];
  const stack = [];
  for (let node = innermost; node; node = data.nodes[2 * node])
    stack.push(framesByFunction[data.nodes[2 * node + 1]]);
  if (context.cut) stack.push(CUT);
  return knownStacks[key] = stack.reverse();
}

const hosts = new Set(data.recordings.map(recording => recording.host));
const accountIds = data.accounts.flatMap((account, id) => account ? [id] : []);
const showsDomains = Boolean(data.onXen) || accountIds.length > 1;
const DOMAIN_HEADING = data.onXen ? "Domain" : "Host";

/** @param {number} id */
function accountName(id) {
  const { host, label } = data.accounts[id];
  return !data.onXen ? host : hosts.size > 1 ? `${host}: ${label}` : label;
}

/** @type {Span} */
const allTime = [0, Math.ceil(data.recorded.at(-1)?.[1] ?? 1)];
for (let i = 4; i < data.cells.length; i += 4) allTime[1] = Math.max(allTime[1], data.cells[i + 1] + 1);
