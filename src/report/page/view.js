// What the reader has chosen. It lives in the URL's fragment, whose order is that of the steps.

/** @typedef {Record<string, string | number | null>} Change A null takes a step back. */

let params = new URLSearchParams(location.hash.slice(1));
let view = readView();

/** Case and stray spaces make no difference. @param {string} text */
function searchForm(text) {
  return text.trim().replace(/\s+/g, " ").toLowerCase();
}

/** @param {string} key */
function readNumbers(key, separator = ".") {
  const numbers = (params.get(key) || "none").split(separator).map(Number);
  return numbers.every(number => number >= 0 && number < Infinity) ? numbers : [];
}

/** @param {string} key @returns {Span | null} */
function readSpan(key) {
  const [from, to] = readNumbers(key, "-")
    .map(seconds => Math.min(Math.round(seconds * 1e9 / data.bucketNs), allTime[1]));
  return from < to ? [from, to] : null;
}

/** @param {Span} span */
const spanParam = span => span.map(secondsAt).join("-");

/** @param {string} key */
function readFrames(key) {
  const frames = readNumbers(key).map(id => framesByFunction[id]);
  return frames.every(Boolean) ? frames : [];
}

/** A link may be mistyped, or be for another page. What makes no sense here is left out. */
function readView() {
  const [domain] = readNumbers("domain"), [pid] = readNumbers("pid");
  const [table] = readNumbers("table"), [frame, account] = readNumbers("function");
  return {
    table: data.tables.find(each => each.id === table) ?? data.tables.find(each => each.samples) ??
      data.tables[0] ??
      { id: 0, event: "", unit: "ns", few: 0, samples: 0, unsampled: 0, own: 0, idle: 0, lost: 0, hasStacks: 0 },
    domain: data.accounts[domain] ? domain : 0,
    command: params.get("command"),
    pid: Number.isInteger(pid) ? pid : null,
    wait: params.get("wait"),
    serves: params.get("serves"),
    range: readSpan("range"),
    /** The part of the time that the timeline shows. */
    window: readSpan("window"),
    /** The frames that stacks begin with, from the outermost; and end with, from the innermost. */
    outer: readFrames("outer"),
    inner: readFrames("inner"),
    search: searchForm(params.get("search") ?? ""),
    inverted: params.has("inverted"),
    opensOwn: Boolean(data.opensOwn) || params.has("own"),
    chosen: { frame, account },
    sort: params.get("sort") ?? "-self",
  };
}

/** @param {Frame[]} frames */
const lastName = frames => frames.filter(frame => frame !== END).at(-1)?.name;

/** The steps in force, oldest first. */
function steps() {
  /** @type {Map<string, unknown>} */
  const labels = new Map(Object.entries({
    domain: view.domain && `${DOMAIN_HEADING} ${accountName(view.domain)}`,
    command: view.command !== null && (view.command ? `Command ${view.command}` : "No command"),
    pid: view.pid !== null && `Process ${view.pid}`,
    wait: view.wait && `Wait: ${view.wait}`,
    serves: view.serves && `Work for ${view.serves}`,
    range: view.range && `Range ${spanText(view.range)}`,
    window: view.window && `Timeline ${spanText(view.window)}`,
    outer: view.outer.length && `Under ${lastName(view.outer)}`,
    inner: view.inner.length && `In ${view.inner[0].name}` +
      (lastName(view.inner) === view.inner[0].name ? "" : `, from ${lastName(view.inner)}`),
    search: view.search && `Search \u201c${view.search}\u201d`,
    inverted: view.inverted && "Inverted",
    own: params.has("own") && "xprof's own functions",
  }));
  return [...new Set(params.keys())].filter(key => labels.get(key))
    .map(key => ({ key, label: String(labels.get(key)) }));
}

let lastGesture = "", pendingWrite = 0;

function writeUrl() {
  clearTimeout(pendingWrite);
  pendingWrite = 0;
  history.replaceState(null, "", "#" + params);
}

/**
 * Changes that are one gesture, as typing is, share one place in the history.
 * @param {Change} changes
 */
function change(changes, gesture = "") {
  const goesOn = gesture && gesture === lastGesture, before = String(params);
  if (pendingWrite && !goesOn) writeUrl();
  for (const [key, value] of Object.entries(changes)) {
    if (params.get(key) === (value === null ? null : String(value))) continue;
    params.delete(key);
    if (value !== null) params.append(key, String(value));
  }
  if (String(params) === before) return;
  lastGesture = gesture;
  // Browsers refuse to be told of every repeat of a key.
  if (goesOn) pendingWrite ||= setTimeout(writeUrl, 100);
  else history.pushState(null, "", "#" + params);
  view = readView();
  refresh();
}

onpopstate = () => {
  clearTimeout(pendingWrite);
  pendingWrite = 0;
  lastGesture = "";
  params = new URLSearchParams(location.hash.slice(1));
  view = readView();
  refresh();
};
