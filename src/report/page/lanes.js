// The timeline's sums: a lane for each domain, and in it a bar for each few buckets.

const LANES_MAX = 100;

/**
 * Of the weight, the layers have what is selected and does not match the search.
 * @typedef {{weight: number, layers: number[], matched: number, waited: number, lost: number,
 *            throttled: number}} Bar
 * @typedef {{account: number, bars: Bar[], weight: number, waits: boolean}} Lane
 */

/** The first of 1, 2, 5, 10, 20... that is no less. @param {number} least */
function roundUp(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find(factor => factor * power >= least) ?? 10);
}

/** The mean weight of a sample, in the domain where that is greatest. @param {Sums} sums */
function heaviestUsualSample(sums) {
  const { cells } = data, tallies = data.accounts.map(noTally);
  for (let i = 4; i < cells.length; i += 4) {
    if (!cells[i + 2] || sums.fails[cells[i]] & (FAILS.table | FAILS.domain)) continue;
    const tally = tallies[contextOf(cells[i]).account];
    tally.samples += cells[i + 2];
    tally.weight += cells[i + 3];
  }
  return tallies.reduce((most, { weight, samples }) => Math.max(most, weight / samples || 0), 0);
}

/** @param {Sums} sums @param {Span} shown @param {number} step buckets in a bar */
function sumLanes(sums, [first, end], step) {
  const { cells, waits, losses } = data;
  /** @type {Lane[]} */
  const byAccount = [];
  /** @param {number} account @param {number} bucket */
  function barOf(account, bucket) {
    if (view.domain && account !== view.domain) return null;
    const lane = byAccount[account] ??= { account, bars: [], weight: 0, waits: false };
    if (bucket < first || bucket >= end) return null;
    return lane.bars[Math.floor((bucket - first) / step)] ??=
      { weight: 0, layers: LAYERS.map(() => 0), matched: 0, waited: 0, lost: 0, throttled: 0 };
  }
  for (let i = 4; i < cells.length; i += 4) {
    const entry = cells[i], weight = cells[i + 3];
    const bar = sums.fails[entry] !== FAILS.table && barOf(contextOf(entry).account, cells[i + 1]);
    if (!bar) continue;
    bar.weight += weight;
    if (sums.fails[entry]) continue;
    if (sums.isMatch[entry]) bar.matched += weight;
    else bar.layers[layerOf(entry)] += weight;
  }
  for (let i = 3; i < waits.length; i += 3) {
    const bar = barOf(waits[i], waits[i + 1]);
    if (bar) bar.waited += waits[i + 2];
  }
  for (let i = 5; i < losses.length; i += 5) {
    const bar = losses[i] === view.table.id && barOf(losses[i + 1], losses[i + 2]);
    if (!bar) continue;
    bar.lost += losses[i + 3];
    bar.throttled += losses[i + 4];
  }
  const lanes = byAccount.filter(Boolean);
  for (const lane of lanes) {
    lane.weight = lane.bars.reduce((sum, bar) => sum + bar.weight, 0);
    lane.waits = lane.bars.some(bar => bar.waited);
  }
  const kept = lanes.sort((a, b) => b.weight - a.weight).slice(0, LANES_MAX)
    .sort((a, b) => data.accounts[a.account].domid - data.accounts[b.account].domid);
  // One spike must not flatten all the rest. A bar that is cut short gets a cap.
  const heights = kept.flatMap(lane => lane.bars.map(bar => bar.weight)).filter(Boolean).sort((a, b) => a - b);
  const tallest = Math.min(heights[heights.length - 1], 1.3 * heights[Math.floor(heights.length * 0.97)]) || 1;
  return { lanes: kept, hidden: lanes.length - kept.length, tallest };
}

/**
 * What a domain ran in that time, the heaviest first: commands, or functions where it has none.
 * @param {Sums} sums @param {number} account @param {Span} span
 */
function sumPrograms(sums, account, [from, to]) {
  const { cells } = data;
  /** @type {Map<string, number>} */
  const weights = new Map();
  for (let i = 4; i < cells.length; i += 4) {
    if (cells[i + 1] < from || cells[i + 1] >= to || sums.fails[cells[i]]) continue;
    const context = contextOf(cells[i]);
    if (context.account !== account) continue;
    const name = commandOf(context) || (stackOf(cells[i]).at(-1) ?? END).name;
    weights.set(name, (weights.get(name) ?? 0) + cells[i + 3]);
  }
  return [...weights].sort((a, b) => b[1] - a[1]);
}
