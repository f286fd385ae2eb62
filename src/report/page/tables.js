// The tables that follow the view: domains, processes, functions, and one function's calls.

/** Without Xen there is no such layer, and most tables have no weight that lacks samples. */
const shownLayers = () =>
  LAYERS.filter(layer => layer === "xen" ? data.onXen : layer !== "unsampled" || view.table.unsampled);

/** @param {number} whole @returns {(Column<Tally> | false)[]} */
const tallyColumns = whole => [
  { heading: "Total", style: "number", show: row => share(row.weight, whole) },
  Boolean(view.search) && { heading: "Matched", style: "number", show: row => share(row.matched, whole) },
  { heading: view.table.unit === "ns" ? "Time" : "Count", style: "amount",
    show: row => row.weight ? marked(row.samples, amount(row.weight)) : NOTHING },
];

/** @param {{id: number, waited: number}} row */
function waitingText({ id, waited }) {
  const { vcpus, sampled } = data.accounts[id];
  const whole = view.range ? vcpus.length * (view.range[1] - view.range[0]) * data.bucketNs :
    vcpus.reduce((sum, [, running, waiting, blocked]) => sum + running + waiting + blocked, 0);
  return !waited ? NOTHING :
    `${sampled ? "about " : ""}${share(waited, whole)} of ${plural(vcpus.length, "vCPU")}, ${duration(waited)}`;
}

/** @param {Sums} sums */
function showDomains(sums) {
  const rows = sumDomains(sums), whole = rows.reduce((sum, row) => sum + row.weight, 0);
  const hasWaits = data.waits.length > 3;
  /** @type {(Column<typeof rows[0]> | false)[]} */
  const columns = [
    showsDomains && { heading: DOMAIN_HEADING, style: "name", show: row => accountName(row.id),
      detail: row => row.waited ? "waiting: " + waitingText(row) : "" },
    { heading: "", style: showsDomains ? "minor" : "", show: row => [element("div", { className: "split" },
      ...LAYERS.map((layer, i) => swatch(layer, `${100 * row.layers[i] / rows[0].weight || 0}%`)))] },
    ...shownLayers().map(layer => ({ heading: layer, style: "number minor",
      show: (/** @type {typeof rows[0]} */ row) => share(row.layers[LAYERS.indexOf(layer)], whole) })),
    ...tallyColumns(whole),
    hasWaits && { heading: "Waiting for a CPU", style: "phrase minor", show: waitingText },
  ];
  fillTable("domains", columns, rows, ({ id }) => showsDomains && change({ domain: view.domain === id ? null : id }),
    row => row.id === view.domain);
  return rows.some(row => isFew(row.samples));
}

/** @type {Column<{account: number}> | false} */
const DOMAIN_COLUMN =
  showsDomains && { heading: DOMAIN_HEADING, style: "text minor", show: row => accountName(row.account) };

/** @param {Sums} sums @param {"wait" | "serves"} key @param {string} heading */
function showKinds(sums, key, heading) {
  const rows = sumKinds(sums, key), whole = rows.reduce((sum, row) => sum + row.weight, 0);
  /** @type {(Column<KindRow> | false)[]} */
  const columns = [
    { heading, style: "name", show: row => row.name, detail: row => showsDomains ? accountName(row.account) : "" },
    DOMAIN_COLUMN,
    ...tallyColumns(whole),
  ];
  /** @param {KindRow} row */
  const choose = ({ name, account }) =>
    change(name === view[key] ? { [key]: null } : { ...view.domain && { domain: account }, [key]: name });
  $(key + "-section").hidden = !data.contexts.some(context => context?.table === view.table.id && context[key]);
  fillTable(key, columns, rows, choose, row => row.name === view[key]);
}

/** @param {Sums} sums */
function showProcesses(sums) {
  const rows = sumProcesses(sums), whole = rows.reduce((sum, row) => sum + (row.pid === null ? row.weight : 0), 0);
  /** @param {ProcessRow} row */
  const pids = ({ pid, pids }) => pid !== null ? String(pid) :
    pids.size > 1 ? plural(pids.size, "process", "processes") : [...pids.keys()].join() || NOTHING;
  /** @param {ProcessRow} row */
  const isChosen = row => row.command === view.command && row.pid === view.pid;
  /** @param {ProcessRow} row */
  function choose(row) {
    if (isChosen(row)) change(row.pid === null ? { command: null } : { pid: null });
    else change({ ...accountIds.length > 1 && { domain: row.account }, command: row.command, pid: row.pid });
  }
  /** @type {(Column<ProcessRow> | false)[]} */
  const columns = [
    { heading: "Command", style: "name", show: row => (row.pid === null ? "" : "\u2003") + (row.command || "(none)"),
      detail: row => [pids(row), showsDomains && accountName(row.account)].filter(Boolean).join(" \u00b7 ") },
    { heading: "PID", style: "text minor", show: pids },
    DOMAIN_COLUMN,
    ...tallyColumns(whole),
  ];
  fillTable("processes", columns, rows.filter(row => !view.search || row.matched), choose, isChosen);
}

/** @param {{frame: Frame}} row */
const nameCell = ({ frame }) => [swatch(frame.layer), frame.name];
/** @param {FunctionRow} row */
const chooseFunction = ({ frame, account }) =>
  frame !== CUT && change({ function: `${frame.id}.${account}` }, "function");

/** @type {Record<string, (row: FunctionRow) => string | number>} */
const SORT_KEYS = {
  function: row => row.frame.name, self: row => row.self, total: row => row.total, samples: row => row.samples,
  image: row => row.frame.image, domain: row => accountName(row.account),
};

/** @param {Sums} sums @returns {[string, Column<FunctionRow> | false][]} */
const functionColumns = sums => [
  ["function", { heading: "Function", style: "name", show: nameCell,
    detail: row => [row.frame.image, showsDomains && accountName(row.account)].filter(Boolean).join(" \u00b7 ") }],
  ["self", { heading: "Self", style: "number", show: row => marked(row.samples, share(row.self, sums.total.weight)) }],
  ["total", { heading: "Total", style: "number", show: row => share(row.total, sums.total.weight) }],
  ["samples", { heading: "Self samples", style: "amount minor", show: row => count(row.samples) }],
  ["image", { heading: "Image", style: "text minor", show: row => row.frame.image }],
  ["domain", DOMAIN_COLUMN],
];

/** @param {Sums} sums */
function showFunctions(sums) {
  const sortedBy = Object.keys(SORT_KEYS).find(key => view.sort.replace("-", "") === key) ?? "self";
  const key = SORT_KEYS[sortedBy], sign = view.sort.startsWith("-") ? -1 : 1;
  const rows = sumFunctions(sums)
    .sort((a, b) => sign * (Number(key(a) > key(b)) - Number(key(a) < key(b))) || b.total - a.total);
  const alike = rows.filter(row => row.frame.id === view.chosen.frame);
  const chosen = alike.find(row => row.account === view.chosen.account) ?? alike[0] ?? rows[0];
  const columns = functionColumns(sums).map(([name, column]) => {
    if (!column) return false;
    const descends = name === sortedBy ? sign > 0 : /number|amount/.test(column.style);
    const sort = (descends ? "-" : "") + name;
    const heading = element("button", { onclick: () => change({ sort }, "sort") }, column.heading);
    if (name === sortedBy) heading.dataset.sort = sign < 0 ? "descending" : "ascending";
    return { ...column, heading };
  });
  fillTable("functions", columns, rows, chooseFunction, row => row === chosen);
  $("function-count").textContent = count(rows.length);
  showCalls(sums, chosen);
  return rows.some(row => isFew(row.samples));
}

/** In the order in which the flame graph has them. @param {Sums} sums @param {FunctionRow | undefined} chosen */
function showCalls(sums, chosen) {
  $("chosen").replaceChildren(...chosen ? nameCell(chosen) : ["No function is selected"]);
  $("calls").classList.toggle("inverted", view.inverted);
  for (const step of [-1, 1]) {
    const [id, heading] = step < 0 ? ["callers", "Called by"] : ["callees", "Calls"];
    const rows = chosen ? sumRelatives(sums, chosen, step) : [];
    const none = !chosen ? "" : chosen.frame === OWN ? "Open xprof's own functions to see " + id :
      view.table.hasStacks ? `No ${id} in this selection` : `No ${id}: that takes a recording with -g`;
    fillTable(id, [
      { heading: rows.length ? heading : none, style: "name",
        show: row => [swatch(sums.foundFrames[row.frame.id] ? "match" : row.frame.layer), row.frame.name] },
      { heading: "", style: "number", show: row => share(row.total, sums.total.weight) },
    ], rows, chooseFunction);
  }
}
