// The tables and the controls.
const ROWS_SHOWN = 200;
const order = { column: 0, descending: true };
let sums, functionRows, chosen;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const swatch = name => element("span", { className: "swatch", style: `background: var(--${name})` });

// A column has a heading, a class, a function that shows a row, and maybe one that orders rows.
function fillTable(table, columns, rows, choose, isChosen = () => false) {
  const focused = table.contains(document.activeElement) && document.activeElement.rowIndex;
  const headings = columns.map(({ heading, style = "" }) => element("th", { className: style }, heading));
  table.replaceChildren(element("tr", {}, ...headings), ...rows.slice(0, ROWS_SHOWN).map((row, i) =>
    element("tr", {
      tabIndex: i ? -1 : 0,
      ariaCurrent: isChosen(row),
      onclick: () => choose(row),
      onkeydown(event) {
        const step = { ArrowUp: -1, ArrowDown: 1, Enter: 0 }[event.key];
        if (step === undefined) return;
        event.preventDefault();
        if (step) table.rows[i + 1 + step]?.focus();
        else choose(row);
      },
    }, ...columns.map(({ show, style = "" }) => {
      const cell = element("td", { className: style }, ...[show(row)].flat());
      if (style) cell.title = cell.textContent;
      return cell;
    }))));
  if (rows.length > ROWS_SHOWN)
    table.append(element("tr", {}, element("td", { colSpan: columns.length, className: "quiet" },
      `and ${count(rows.length - ROWS_SHOWN)} more`)));
  if (focused) table.rows[Math.min(focused, table.rows.length - 1)].focus();
}

function showDomains() {
  const rows = sums.accounts.filter(row => row.total || row.waited)
    .sort((a, b) => b.total - a.total);
  const whole = rows.reduce((sum, row) => sum + row.total, 0);
  const split = row => element("div", { className: "split" }, ...LAYERS.map((layer, i) =>
    element("span", { style: `background: var(--${layer}); width: ${100 * row.layers[i] / whole}%` })));
  const waited = row =>
    row.waited ? (data.accounts[row.id].sampled ? "about " : "") + duration(row.waited) : "\u2013";
  fillTable($("domains"), [
    { heading: "Domain", style: "text", show: row => accountName(row.id) },
    { heading: "", style: "wide", show: split },
    ...shownLayers().map((heading, i) => ({ heading, show: row => share(row.layers[i], whole) })),
    { heading: "Total", show: row => share(row.total, whole) },
    { heading: view.table.unit === "ns" ? "Time" : "Count", show: row => marked(row.samples, amount(row.total)) },
    ...data.waits.length > 3 ? [{ heading: "Waiting", show: waited }] : [],
  ], rows, row => {
    view.account = view.account === row.id ? 0 : row.id;
    refresh();
  }, row => row.id === view.account);
  $("total").textContent = `${amount(sums.total)} in ${plural(sums.count, "sample")}` +
    (view.account ? ` of domain ${accountName(view.account)}` : "") +
    (view.range ? " in the selected range" : "");
}

function showVcpus() {
  const rows = data.accounts.flatMap((account, id) =>
    (account?.vcpus ?? []).map(([vcpu, ...states]) => ({ id, domid: account.domid, vcpu, states })))
    .sort((a, b) => a.domid - b.domid);
  const state = (heading, i) => ({ heading, show: ({ states }) => !states[i] ? "\u2013" :
    `${duration(states[i])} (${share(states[i], states[0] + states[1] + states[2])})` });
  $("vcpu-section").hidden = !rows.length;
  $("vcpu-method").textContent = [
    "For the whole page, whatever range is selected.",
    data.accounts.some(account => account?.sampled) &&
      "Running is Xen's count; for guests, the split of the rest is sampled.",
    data.accounts.some(account => account?.tooLow) && "Running is too low, as Xen's clock went backwards.",
  ].filter(Boolean).join(" ");
  fillTable($("vcpus"), [
    { heading: "Domain", style: "wide", show: row => accountName(row.id) },
    { heading: "vCPU", show: row => String(row.vcpu) },
    ...["Running", "Waiting", "Blocked"].map(state),
  ], rows, () => {});
}

const nameCell = ({ frame }) => [swatch(frame.layer), frame.name];
const FUNCTION_COLUMNS = [
  { heading: "Self", key: row => row.self, show: row => marked(row.samples, share(row.self, sums.total)) },
  { heading: "Total", key: row => row.total, show: row => share(row.total, sums.total) },
  { heading: "Samples", key: row => row.samples, show: row => count(row.samples) },
  { heading: "Function", style: "wide", key: row => row.frame.name, show: nameCell },
  { heading: "Image", style: "text", key: row => row.frame.image, show: row => row.frame.image },
  { heading: "Domain", style: "text", key: row => accountName(row.frame.account),
    show: row => accountName(row.frame.account) },
];

function sortBy(column) {
  order.descending = column === order.column ? !order.descending : !FUNCTION_COLUMNS[column].style;
  order.column = column;
  showFunctions();
  $("functions").querySelectorAll("button")[column].focus();
}

function showFunctions() {
  const { key } = FUNCTION_COLUMNS[order.column], sign = order.descending ? -1 : 1;
  const rows = functionRows.filter(row => matches(row.frame))
    .sort((a, b) => sign * ((key(a) > key(b)) - (key(a) < key(b))) || b.total - a.total);
  chosen ??= rows[0]?.frame;
  fillTable($("functions"), FUNCTION_COLUMNS.map((column, i) =>
    ({ ...column, heading: element("button", { onclick: () => sortBy(i) }, column.heading) })),
  rows, row => chooseFunction(row.frame), row => row.frame === chosen);
  $("functions").rows[0].cells[order.column].ariaSort = order.descending ? "descending" : "ascending";
  $("function-count").textContent = rows.length > ROWS_SHOWN ?
    `The first ${ROWS_SHOWN} of ${count(rows.length)}; search to narrow them.` : count(rows.length);
}

function chooseFunction(frame) {
  chosen = frame;
  showFunctions();
  $("chosen").replaceChildren(...chosen ? nameCell({ frame: chosen }) : []);
  for (const [id, heading, step] of [["callers", "Called by", -1], ["callees", "Calls", 1]]) {
    const rows = chosen ? sumRelatives(sums, chosen.id, step) : [];
    fillTable($(id), [
      { heading: rows.length ? heading : `No ${id} were recorded`, style: "wide", show: nameCell },
      { heading: "", show: row => share(row.total, sums.total) },
    ], rows, row => chooseFunction(row.frame));
  }
}

function redraw() {
  timeline.draw();
  flame.draw();
}

function refresh() {
  sums = sumView();
  functionRows = sumFunctions(sums);
  flame.load(sums);
  showDomains();
  $("few").textContent = [...functionRows, ...sums.accounts].some(row => isFew(row.samples)) ?
    `~ marks a figure that rests on fewer than ${view.table.few} samples.` : "";
  chooseFunction(chosen);
  redraw();
}

function showTable() {
  $("account").textContent = `In all, ${plural(view.table.lost, "sample")} lost, and ` +
    `${count(view.table.idle)} idle and not counted.`;
  $("legend").replaceChildren(...[...shownLayers(), ...data.waits.length > 3 ? ["waiting"] : []]
    .map(name => element("span", {}, swatch(name), name)));
  chosen = undefined;
  timeline.load();
  refresh();
}

function showFacts() {
  const lines = data.recordings.slice(0, 3).flatMap(recording => [[
    recording.xen && "Xen " + recording.xen, recording.linux && "Linux " + recording.linux,
    recording.cpus,
    `${recording.started}, for ${duration(recording.ns)}`,
  ].filter(Boolean).join(" \u00b7 "), recording.command]);
  if (data.recordings.length > 3) lines.push("and " + plural(data.recordings.length - 3, "more recording"));
  if (data.filter) lines.push("Filter:" + data.filter);
  $("host").textContent = [...hosts].join(", ");
  document.title = "xprof " + $("host").textContent;
  $("facts").append(...lines.map(line => element("div", {}, line)));
  $("event").append(...data.tables.map(table => element("option", { selected: table === view.table }, table.event)));
  for (const warning of data.warnings) $("warnings").append(element("li", {}, warning));
  $("missing-link").textContent = data.warnings.length ? plural(data.warnings.length, "warning") : "";
}

function setDark(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  redraw();
}

function backOut() {
  if (view.search) $("search").value = view.search = "";
  else if (!$("unzoom").disabled) flame.unzoom();
  else if (view.range) view.range = null;
  else view.account = 0;
  refresh();
}

$("event").onchange = () => {
  view.table = data.tables[$("event").selectedIndex];
  view.range = null;
  showTable();
};
$("search").oninput = () => {
  view.search = $("search").value.toLowerCase();
  showFunctions();
  flame.draw();
};
$("invert").onclick = () => {
  $("invert").ariaPressed = view.inverted = !view.inverted;
  flame.load(sums, false);
  flame.draw();
};
$("whole").onclick = () => {
  view.range = null;
  refresh();
};
$("unzoom").onclick = flame.unzoom;
$("theme").onclick = () => setDark();
onresize = redraw;
onkeydown = event => {
  const action = { "/": () => $("search").focus(), i: $("invert").onclick, t: $("theme").onclick,
    Escape: backOut }[event.key];
  const isTyping = event.target === $("search") && event.key !== "Escape";
  if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
};

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setDark(prefersDark.matches);
document.documentElement.classList.toggle("dark", prefersDark.matches);
showFacts();
showVcpus();
showTable();
