// The samples that the view selects, summed for each panel.

/** The steps that an entry fails. A table of choices ignores its own, so that all stay on offer. */
const FAILS = { table: 1, domain: 2, process: 4, zoom: 8, wait: 16, serves: 32 };

/** @typedef {{weight: number, samples: number, matched: number}} Tally */
/** @typedef {ReturnType<typeof sumView>} Sums */

/** @param {Frame[]} stack */
const isInZoom = stack => view.outer.every((frame, i) => frame === (stack[i] ?? END)) &&
  view.inner.every((frame, i) => frame === (stack[stack.length - 1 - i] ?? END));

/** @param {number} entry */
function testEntry(entry) {
  const context = contextOf(entry);
  if (context.table !== view.table.id) return FAILS.table;
  const isOfProcess = (view.command === null || commandOf(context) === view.command) &&
    (view.pid === null || context.pid === view.pid);
  return (view.domain && context.account !== view.domain ? FAILS.domain : 0) |
    (view.wait && context.wait !== view.wait ? FAILS.wait : 0) |
    (view.serves && context.serves !== view.serves ? FAILS.serves : 0) |
    (isOfProcess ? 0 : FAILS.process) | (isInZoom(stackOf(entry)) ? 0 : FAILS.zoom);
}

/** @param {string} name */
const matches = name => Boolean(view.search) && searchForm(name).includes(view.search);

/** @param {number} bucket */
const isInRange = bucket => !view.range || (bucket >= view.range[0] && bucket < view.range[1]);

function sumView() {
  const { cells } = data, samples = new Float64Array(entryCount), weights = new Float64Array(entryCount);
  const fails = new Uint8Array(entryCount), isMatch = new Uint8Array(entryCount);
  const foundFrames = framesByFunction.map(frame => frame !== CUT && (matches(frame.name) || matches(frame.image)));
  const foundContexts = data.contexts.map(context => context && matches(commandOf(context)));
  /** @param {number} entry */
  const commandMatches = entry => foundContexts[data.entries[2 * entry]];
  /** @type {number[]} */
  const inRange = [];
  let whole = 0;

  for (let entry = 1; entry < entryCount; entry++) {
    fails[entry] = testEntry(entry);
    if (view.search && fails[entry] !== FAILS.table)
      isMatch[entry] = Number(commandMatches(entry) || stackOf(entry).some(frame => foundFrames[frame.id]));
  }
  for (let i = 4; i < cells.length; i += 4) {
    if (fails[cells[i]] === FAILS.table) continue;
    whole += cells[i + 3];
    if (!isInRange(cells[i + 1])) continue;
    samples[cells[i]] += cells[i + 2];
    weights[cells[i]] += cells[i + 3];
  }
  for (let entry = 1; entry < entryCount; entry++)
    if (samples[entry] || weights[entry]) inRange.push(entry);

  /** @param {Tally} tally @param {number} entry */
  function add(tally, entry) {
    tally.weight += weights[entry];
    tally.samples += samples[entry];
    tally.matched += isMatch[entry] * weights[entry];
    return tally;
  }
  /** @param {number} ignored */
  const entriesBut = ignored => inRange.filter(entry => !(fails[entry] & ~ignored));
  const entries = entriesBut(0);
  return { entries, entriesBut, add, total: entries.reduce(add, noTally()), whole, samples, weights, fails,
    isMatch, foundFrames, commandMatches };
}

/** @returns {Tally} */
const noTally = () => ({ weight: 0, samples: 0, matched: 0 });

/** @param {Sums} sums */
function sumDomains(sums) {
  const rows = data.accounts.map((_, id) => ({ id, layers: LAYERS.map(() => 0), waited: 0, ...noTally() }));
  const { waits } = data, inTable = new Set([view.domain]);
  for (let entry = 1; entry < entryCount; entry++)
    if (sums.fails[entry] !== FAILS.table) inTable.add(contextOf(entry).account);
  for (const entry of sums.entriesBut(FAILS.domain)) {
    const row = rows[contextOf(entry).account];
    sums.add(row, entry);
    row.layers[layerOf(entry)] += sums.weights[entry];
  }
  for (let i = 3; i < waits.length; i += 3)
    if (isInRange(waits[i + 1])) rows[waits[i]].waited += waits[i + 2];
  return accountIds.map(id => rows[id]).filter(row => inTable.has(row.id) || row.waited)
    .sort((a, b) => b.weight - a.weight);
}

/** @typedef {Tally & {name: string, account: number}} KindRow */

/**
 * By kind of wait, or by the guest that is served. A chosen guest keeps the work that others do for it.
 * @param {Sums} sums @param {"wait" | "serves"} key
 */
function sumKinds(sums, key) {
  /** @type {Map<string, KindRow>} */
  const rows = new Map();
  for (const entry of sums.entriesBut(FAILS[key] | FAILS.domain)) {
    const { [key]: name, account, served } = contextOf(entry), id = `${account} ${name}`;
    if (!name || (sums.fails[entry] & FAILS.domain && (key === "wait" || served !== view.domain))) continue;
    const row = rows.get(id) ?? { name, account, ...noTally() };
    rows.set(id, row);
    sums.add(row, entry);
  }
  return [...rows.values()].sort((a, b) => b.weight - a.weight);
}

/** @typedef {Tally & {account: number, command: string, pid: number | null, pids: Map<number, Tally>}} ProcessRow */

/** A row for each command of each domain. The chosen one is followed by its processes. @param {Sums} sums */
function sumProcesses(sums) {
  /** @type {Map<string, ProcessRow>} */
  const commands = new Map();
  for (const entry of sums.entriesBut(FAILS.process)) {
    const context = contextOf(entry), { account, pid } = context, command = commandOf(context);
    const key = `${account} ${command}`;
    const row = commands.get(key) ?? { account, command, pid: null, pids: new Map(), ...noTally() };
    commands.set(key, row);
    sums.add(row, entry);
    if (pid !== null) row.pids.set(pid, sums.add(row.pids.get(pid) ?? noTally(), entry));
  }
  /** @type {(a: Tally, b: Tally) => number} */
  const heaviestFirst = (a, b) => b.weight - a.weight;
  return [...commands.values()].sort(heaviestFirst).flatMap(row =>
    row.command !== view.command || row.pids.size < 2 ? [row] :
      [row, ...[...row.pids].map(([pid, tally]) => ({ ...row, ...tally, pid })).sort(heaviestFirst)]);
}

/**
 * @typedef {{frame: Frame, account: number, self: number, samples: number, total: number,
 *            entry: number}} FunctionRow
 */

/** Rows by domain and frame. @param {Sums} sums */
function functionSums(sums) {
  /** @type {FunctionRow[][]} */
  const known = data.accounts.map(() => []);
  /** @type {FunctionRow[]} */
  const rows = [];

  /**
   * An entry counts once, however often a recursion repeats the function.
   * @param {Frame} frame @param {number} entry
   */
  function add(frame, entry) {
    const { account } = contextOf(entry);
    let row = known[account][frame.id];
    if (!row) rows.push(row = known[account][frame.id] = { frame, account, self: 0, samples: 0, total: 0, entry: 0 });
    if (row.entry !== entry) row.total += sums.weights[entry];
    row.entry = entry;
    return row;
  }
  return { rows, add };
}

/** In a search: the functions that match, and all of the commands that do. @param {Sums} sums */
function sumFunctions(sums) {
  const { rows, add } = functionSums(sums);
  for (const entry of sums.entries) {
    const stack = stackOf(entry), takesAll = !view.search || sums.commandMatches(entry);
    for (let i = 0; i < stack.length; i++) {
      if (stack[i] === CUT || !(takesAll || sums.foundFrames[stack[i].id])) continue;
      const row = add(stack[i], entry);
      if (i + 1 < stack.length) continue;
      row.self += sums.weights[entry];
      row.samples += sums.samples[entry];
    }
  }
  return rows;
}

/** @param {Sums} sums @param {FunctionRow} of @param {number} step -1 for callers, and 1 for callees */
function sumRelatives(sums, { frame, account }, step) {
  const { rows, add } = functionSums(sums);
  for (const entry of sums.entries) {
    const isOutsideSearch = view.search && !sums.foundFrames[frame.id] && !sums.commandMatches(entry);
    if (contextOf(entry).account !== account || isOutsideSearch) continue;
    const stack = stackOf(entry);
    for (let i = stack.indexOf(frame); i >= 0; i = stack.indexOf(frame, i + 1))
      if (stack[i + step]) add(stack[i + step], entry);
  }
  return rows.sort((a, b) => b.total - a.total);
}
