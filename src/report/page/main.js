// The controls, and the one refresh that every change of the view goes through.

const searchBox = /** @type {HTMLInputElement} */ ($("search"));

/** @param {Sums} sums */
function showSelection({ total, whole }) {
  const parts = [`${amount(total.weight)} in ${plural(total.samples, "sample")}`];
  if (total.weight < whole) parts.push(`${share(total.weight, whole)} of all`);
  if (view.search) parts.push(total.matched ? `matched: ${share(total.matched, total.weight)}` : "no match");
  $("total").textContent = !total.weight && whole ? "No samples fit all of these steps." : parts.join(", ");
  $("steps").replaceChildren(...steps().map(({ key, label }) => element("button",
    { title: "Undo: " + label, onclick: () => change({ [key]: null }) }, element("span", {}, label))));
}

function showControls() {
  /** @param {HTMLElement} button @param {boolean} isOn */
  const press = (button, isOn) => button.setAttribute("aria-pressed", String(isOn));
  $("events").replaceChildren(...data.tables.map(table => {
    const button = element("button", { onclick: () => change({ table: table.id }) }, table.event);
    press(button, table === view.table);
    return button;
  }));
  if (searchForm(searchBox.value) !== view.search) searchBox.value = params.get("search") ?? "";
  press($("invert"), view.inverted);
  press($("own"), view.opensOwn);
  $("own").hidden = Boolean(data.opensOwn) || !data.tables.some(table => table.own);
  setUseful("unzoom", view.outer.length || view.inner.length);
  setUseful("magnify", view.range);
  setUseful("whole", view.range || view.window);
}

function showLegend() {
  const marks = [data.waits.length > 3 && "waiting", data.losses.length > 5 && "lost"];
  $("legend").replaceChildren(...[...view.search ? ["match"] : shownLayers(), ...marks]
    .flatMap(name => name ? [element("span", {}, swatch(name), name)] : []));
  $("account").textContent = `In all, ${plural(view.table.lost, "sample")} lost, and ` +
    `${count(view.table.idle)} idle and not counted.`;
}

function refresh() {
  const sums = sumView();
  keepingFocus(() => {
    showControls();
    showSelection(sums);
    showLegend();
    showKinds(sums, "wait", "Waiting for");
    showKinds(sums, "serves", "Guest and device");
    showProcesses(sums);
    showVcpus();
    const hasFew = [showDomains(sums), showFunctions(sums)].includes(true);
    $("few").textContent = hasFew ? `~ marks a figure that rests on fewer than ${view.table.few} samples.` : "";
  });
  timeline.load(sums);
  flame.load(sums);
  redraw();
}

function redraw() {
  timeline.draw();
  flame.draw();
}

/** @param {boolean} [isDark] */
function setDark(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  redraw();
}

function undoLastStep() {
  const last = steps().at(-1);
  if (last) change({ [last.key]: null });
}

const invert = () => change({ inverted: view.inverted ? null : "" });

searchBox.oninput = () => change({ search: searchBox.value.trim() || null }, "search");
$("invert").onclick = invert;
$("own").onclick = () => change({ own: view.opensOwn ? null : "" });
$("unzoom").onclick = () => change({ outer: null, inner: null });
$("magnify").onclick = timeline.zoomToRange;
$("whole").onclick = () => change({ range: null, window: null });
$("theme").onclick = () => setDark();
onresize = refresh;
onkeydown = event => {
  const isTyping = event.target === searchBox && event.key !== "Escape";
  const action = { "/": () => searchBox.focus(), i: invert, t: () => setDark(), Escape: undoLastStep }[event.key];
  if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
};

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setDark(prefersDark.matches);
document.documentElement.classList.toggle("dark", prefersDark.matches);
showRecordings();
showFindings();
showWarnings();
refresh();
