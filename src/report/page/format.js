// Numbers and times as text.

const NOTHING = "\u2013";

/** @param {number} value @param {string[]} units */
function scaled(value, units) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= 1000;
  return value.toFixed(!unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2) + units[unit];
}

/** @param {number} ns */
function duration(ns) {
  const s = Math.floor(ns / 1e9);
  if (s >= 3600) return `${Math.floor(s / 3600)} h ${Math.floor(s / 60) % 60} min`;
  if (s >= 600) return `${Math.floor(s / 60)} min ${s % 60} s`;
  return scaled(ns, [" ns", " us", " ms", " s"]);
}

/** @param {number} weight */
const amount = weight => view.table.unit === "ns" ? duration(weight) :
  `${scaled(weight, ["", " k", " M", " G", " T", " P"])} ${view.table.unit}`;
/** @param {number} samples */
const isFew = samples => samples > 0 && samples < view.table.few;
/** @param {number} samples @param {string} text */
const marked = (samples, text) => isFew(samples) ? "~" + text : text;
/** @param {number} number */
const count = number => number.toLocaleString("en");
/** @param {number} number @param {string} noun */
const plural = (number, noun, many = noun + "s") => `${count(number)} ${number === 1 ? noun : many}`;
/** @param {number} part @param {number} whole */
const share = (part, whole) =>
  !part ? NOTHING : part / whole < 0.0005 ? "<0.1%" : (100 * part / whole).toFixed(1) + "%";
/** @param {number} value @param {number} low @param {number} high */
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** From the start. @param {number} bucket */
const secondsAt = bucket => Math.round(bucket * data.bucketNs / 1e6) / 1000;
/** @param {number} bucket */
const dateAt = bucket => new Date(data.startMs + bucket * data.bucketNs / 1e6);
/** @param {Span} span */
const spanText = ([from, to]) => `${count(secondsAt(from))} s to ${count(secondsAt(to))} s`;

/** In the browser's zone, and in a form that --since accepts. @param {number} bucket */
function clockAt(bucket) {
  const date = dateAt(bucket), isLong = secondsAt(allTime[1]) > 6 * 3600;
  const fraction = "." + String(date.getMilliseconds()).padStart(3, "0");
  return (isLong ? date.toLocaleDateString("sv") + " " : "") + date.toLocaleTimeString("sv") +
    (data.bucketNs < 1e9 ? fraction : "");
}

/** Such as "UTC+01:00". @param {number} bucket */
function zoneAt(bucket) {
  const minutes = -dateAt(bucket).getTimezoneOffset();
  const offset = new Date(Math.abs(minutes) * 60000).toISOString().slice(11, 16);
  return minutes ? `UTC${minutes < 0 ? "-" : "+"}${offset}` : "UTC";
}
