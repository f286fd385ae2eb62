// What the panels are built from: elements, tables, canvases and the tooltip.

const ROWS_SHOWN = 200;

/** @param {string} id */
const $ = id => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
const canvasOf = id => /** @type {HTMLCanvasElement} */ ($(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} properties @param {...(Node | string)} children
 */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {string} colour */
function swatch(colour, width = "") {
  const made = element("span", { className: width ? "" : "swatch" });
  Object.assign(made.style, { background: `var(--${colour})`, width });
  return made;
}

/**
 * A narrow window hides the columns of the class "minor", and puts a detail under the name instead.
 * @template Row
 * @typedef {{heading: Node | string, style: string, show: (row: Row) => string | (Node | string)[],
 *            detail?: (row: Row) => string}} Column
 */

/** @param {KeyboardEvent} event */
function moveInTable(event) {
  const row = /** @type {HTMLElement} */ (event.target);
  if (!["ArrowUp", "ArrowDown", "Enter"].includes(event.key)) return;
  event.preventDefault();
  if (event.key === "Enter") return row.click();
  const next = event.key === "ArrowUp" ? row.previousElementSibling : row.nextElementSibling;
  if (next instanceof HTMLElement) next.focus();
}

/**
 * @template Row
 * @param {string} id @param {(Column<Row> | false)[]} someColumns @param {Row[]} rows
 * @param {(row: Row) => void} choose @param {(row: Row) => boolean} isChosen
 */
function fillTable(id, someColumns, rows, choose, isChosen = () => false) {
  const columns = someColumns.flatMap(column => column || []);
  /** @param {Row} row @param {number} i */
  function line(row, i) {
    const made = element("tr", { tabIndex: i ? -1 : 0, onclick: () => choose(row), onkeydown: moveInTable },
      ...columns.map(({ show, style, detail }) => {
        const cell = element("td", { className: style }, ...[show(row)].flat());
        cell.title = cell.textContent ?? "";
        if (detail) cell.dataset.detail = detail(row);
        return cell;
      }));
    made.setAttribute("aria-current", String(isChosen(row)));
    return made;
  }
  $(id).replaceChildren(
    element("tr", {}, ...columns.map(({ heading, style }) => element("th", { className: style }, heading))),
    ...rows.slice(0, ROWS_SHOWN).map(line));
  if (rows.length > ROWS_SHOWN)
    $(id).append(element("tr", {}, element("td", { className: "name quiet" },
      `and ${count(rows.length - ROWS_SHOWN)} more; search to narrow them`)));
}

/** If what has the focus is replaced, that goes to what took its place. @param {() => void} work */
function keepingFocus(work) {
  const focused = document.activeElement, group = focused?.closest("[data-group]");
  const members = () => [...group?.querySelectorAll("button, tr[tabindex]") ?? []];
  const place = focused ? members().indexOf(focused) : -1;
  work();
  if (!group || focused?.isConnected) return;
  const heir = members()[place] ?? members().at(-1) ?? group;
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/** A disabled button would lose the focus. @param {string} id @param {unknown} isUseful */
const setUseful = (id, isUseful) => $(id).setAttribute("aria-disabled", String(!isUseful));

/** Sizes and clears a canvas. @param {HTMLCanvasElement} canvas @param {number} height */
function prepare(canvas, height) {
  canvas.style.height = height + "px";
  const width = canvas.clientWidth, style = getComputedStyle(canvas);
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  /** @type {Record<string, string>} */
  const colours = {};
  /** @param {string} name */
  const colour = name => colours[name] ??= style.getPropertyValue("--" + name);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return {
    width,
    /** @param {string} name @param {[number, number, number, number]} box */
    fill(name, ...box) {
      pen.fillStyle = colour(name);
      pen.fillRect(...box);
    },
    /** @param {string} name @param {[number, number, number, number]} box */
    outline(name, ...box) {
      Object.assign(pen, { strokeStyle: colour(name), lineWidth: 2 });
      pen.strokeRect(...box);
    },
    /** @param {string} name @param {string} text @param {number} x @param {number} y @param {number} room */
    write(name, text, x, y, room) {
      const needed = pen.measureText(text).width, kept = Math.floor(text.length * (room - 12) / needed);
      pen.fillStyle = colour(name);
      if (needed <= room) pen.fillText(text, x, y);
      else if (kept > 1) pen.fillText(text.slice(0, kept) + "\u2026", x, y, room);
    },
  };
}

/** @typedef {ReturnType<typeof prepare>} Surface */

/** @param {MouseEvent} event @param {unknown[]} lines Those that are false are left out. */
function showTip(event, lines = []) {
  const tip = $("tip");
  tip.textContent = lines.filter(Boolean).join("\n");
  tip.hidden = !tip.textContent;
  tip.style.left = "0";
  tip.style.left = Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)) + "px";
  tip.style.top = Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4) + "px";
}
