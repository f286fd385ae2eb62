// What is said of the whole page: the recordings, the findings, the vCPUs' times and what is missing.

const RECORDINGS_DESCRIBED = 3;

function showRecordings() {
  const more = data.recordings.length - RECORDINGS_DESCRIBED;
  const lines = data.recordings.slice(0, RECORDINGS_DESCRIBED).flatMap(recording => [[
    recording.xen && "Xen " + recording.xen, recording.linux && "Linux " + recording.linux, recording.cpus,
    `${recording.started}, for ${duration(recording.ns)}`,
  ].filter(Boolean).join(" \u00b7 "), recording.command]);
  if (more > 0) lines.push("and " + plural(more, "more recording"));
  if (data.filter) lines.push("Filter:" + data.filter);
  $("host").textContent = [...hosts].join(", ");
  document.title = "xprof " + $("host").textContent;
  $("facts").append(...lines.map(line => element("div", {}, line)));
}

function showFindings() {
  $("findings-section").hidden = !data.findings.length;
  $("findings").append(...data.findings.map(({ text, command, account }) => element("li", {},
    element("button", { className: "link", onclick: () => change({ domain: account }) }, text),
    element("code", { className: "quiet" }, command))));
}

function showWarnings() {
  for (const warning of data.warnings) $("warnings").append(element("li", {}, warning));
  $("missing-link").textContent = plural(data.warnings.length, "warning");
  $("missing-link").hidden = !data.warnings.length;
  $("missing-link").onclick = () => $("missing").focus();
}

function showVcpus() {
  const accounts = view.domain ? [view.domain] : accountIds;
  const rows = accounts.flatMap(id => data.accounts[id].vcpus.map(([vcpu, ...states], i) =>
    ({ id, vcpu, states, causes: data.accounts[id].causes[i] })))
    .sort((a, b) => data.accounts[a.id].domid - data.accounts[b.id].domid);
  /** @typedef {typeof rows[0]} Row */
  /** @param {Row} row */
  const causes = row => row.causes.map(([name, ns]) => `${name} ${share(ns, row.states[1])}`).join(", ");
  /** @type {(heading: string, i: number) => Column<Row>} */
  const state = (heading, i) => ({ heading, style: i === 1 ? "time" : "time minor", show: ({ states }) =>
    !states[i] ? NOTHING : `${duration(states[i])} (${share(states[i], states[0] + states[1] + states[2])})` });
  $("vcpu-section").hidden = !accountIds.some(id => data.accounts[id].vcpus.length);
  $("vcpu-method").textContent = [
    "For the whole page, whatever range is selected.",
    accounts.some(id => data.accounts[id].sampled) &&
      "Running is Xen's count; for guests, the split of the rest is sampled.",
    accounts.some(id => data.accounts[id].tooLow) && "Running is too low, as Xen's clock went backwards.",
  ].filter(Boolean).join(" ");
  fillTable("vcpus", [
    { heading: DOMAIN_HEADING, style: "name", show: row => accountName(row.id), detail: causes },
    { heading: "vCPU", style: "number", show: row => String(row.vcpu) },
    ...["Running", "Waiting", "Blocked"].map(state),
    rows.some(row => row.causes.length) && { heading: "Waited for", style: "name minor", show: causes },
  ], rows, ({ id }) => change({ domain: view.domain === id ? null : id }));
}
