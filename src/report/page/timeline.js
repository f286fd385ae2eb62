// A lane for each domain: its samples by layer, and beneath them the time that its vCPUs waited.
const timeline = (() => {
  const LEFT = 150, AXIS = 22, RUN = 38, WAIT = 14, GAP = 8, WAITED = 5, LANES_MAX = 100;
  const canvas = $("timeline");
  let lanes = [], hidden = 0, first = 0, last = 0, tallest = 1, longestWait = 1, anchor = null;

  const ran = sums => sums[0] + sums[1] + sums[2] + sums[3] + sums[4];

  function load() {
    const { cells, waits } = data, byAccount = [];
    const bucketOf = (account, bucket) => {
      first = Math.min(first, bucket);
      last = Math.max(last, bucket);
      return (byAccount[account] ??= { account, buckets: [] }).buckets[bucket] ??= [0, 0, 0, 0, 0, 0];
    };
    first = Infinity;
    last = 0;
    for (let i = 4; i < cells.length; i += 4) {
      const { table, account } = contextOf(cells[i]);
      if (table === view.table.id) bucketOf(account, cells[i + 1])[layerOf(cells[i])] += cells[i + 3];
    }
    for (let i = 3; i < waits.length; i += 3) {
      bucketOf(waits[i], waits[i + 1])[WAITED] += waits[i + 2];
      byAccount[waits[i]].waits = true;
    }
    first = Math.min(first, last);
    lanes = byAccount.filter(Boolean);
    for (const lane of lanes) lane.total = lane.buckets.reduce((sum, sums) => sum + ran(sums), 0);
    hidden = Math.max(lanes.length - LANES_MAX, 0);
    lanes = lanes.sort((a, b) => b.total - a.total).slice(0, LANES_MAX)
      .sort((a, b) => data.accounts[a.account].domid - data.accounts[b.account].domid);
    const heights = [];
    longestWait = data.bucketNs;
    let top = AXIS;
    for (const lane of lanes) {
      lane.top = top;
      top = lane.bottom = top + RUN + (lane.waits ? WAIT : 0) + GAP;
      lane.buckets.forEach(sums => {
        if (ran(sums)) heights.push(ran(sums));
        longestWait = Math.max(longestWait, sums[WAITED]);
      });
    }
    // One spike must not flatten all the rest. A bar that is cut short gets a cap.
    heights.sort((a, b) => a - b);
    tallest = Math.min(heights.at(-1), 1.3 * heights[Math.floor(heights.length * 0.97)]) || 1;
  }

  function clock(bucket) {
    const date = new Date(data.startMs + bucket * data.bucketNs / 1e6);
    const day = data.bucketNs >= 1e11 ? date.toLocaleDateString("sv") + " " : "";
    const fraction = "." + String(date.getMilliseconds()).padStart(3, "0").slice(0, 2);
    return day + date.toLocaleTimeString("sv") + (data.bucketNs < 1e9 ? fraction : "");
  }

  function drawLane({ pen, width, colours }, lane, xOf) {
    const floor = lane.top + RUN, isChosen = !view.account || view.account === lane.account;
    pen.globalAlpha = isChosen ? 1 : 0.35;
    pen.fillStyle = colours.text;
    fillFitted(pen, accountName(lane.account), 0, lane.top + RUN / 2, LEFT - 10);
    pen.fillStyle = colours.quiet;
    if (lane.waits) pen.fillText("waiting", 12, floor + WAIT / 2);
    pen.fillStyle = colours.line;
    pen.fillRect(LEFT, floor, width, 1);
    lane.buckets.forEach((sums, bucket) => {
      const x = xOf(bucket), barWidth = xOf(bucket + 1) - x;
      let y = floor;
      LAYERS.forEach((layer, i) => {
        const height = RUN * sums[i] / Math.max(tallest, ran(sums));
        pen.fillStyle = colours[layer];
        pen.fillRect(x, y -= height, barWidth, height);
      });
      pen.fillStyle = colours.text;
      if (ran(sums) > tallest) pen.fillRect(x, lane.top, barWidth, 2);
      pen.fillStyle = colours.waiting;
      pen.fillRect(x, floor + 1, barWidth, Math.ceil(WAIT * sums[WAITED] / longestWait));
    });
    pen.globalAlpha = 1;
  }

  function draw() {
    const height = lanes.at(-1)?.bottom ?? AXIS, surface = prepare(canvas, height);
    const { pen, width, colours } = surface, step = Math.max(width - LEFT, 1) / (last - first + 1);
    const xOf = bucket => Math.round(LEFT + (bucket - first) * step);
    const tick = [1, 2, 5, 10, 20, 50, 100, 200].find(n => n * step >= 140) ?? 500;
    for (let bucket = first; lanes.length && xOf(bucket) < width - 90; bucket += tick) {
      pen.fillStyle = colours.line;
      pen.fillRect(xOf(bucket), 2, 1, height);
      pen.fillStyle = colours.quiet;
      pen.fillText(clock(bucket), xOf(bucket) + 4, 9);
    }
    for (const lane of lanes) drawLane(surface, lane, xOf);
    $("whole").disabled = !view.range;
    $("range").textContent = `Drag to select a range. A bar is ${duration(data.bucketNs)}.` +
      (hidden ? ` Left out: the ${plural(hidden, "lightest domain")}.` : "");
    if (!view.range) return;

    const [from, to] = view.range, left = xOf(from), right = xOf(to + 1);
    pen.fillStyle = colours.card;
    pen.globalAlpha = 0.65;
    pen.fillRect(LEFT, AXIS, left - LEFT, height);
    pen.fillRect(right, AXIS, width, height);
    pen.globalAlpha = 1;
    pen.strokeStyle = colours.accent;
    pen.strokeRect(left + 0.5, AXIS - 2.5, right - left - 1, height - AXIS + 2);
    $("range").textContent =
      `${clock(from)} to ${clock(to + 1)} (${duration((to + 1 - from) * data.bucketNs)})`;
  }

  const bucketAt = event => clamp(first + Math.floor(
    (event.offsetX - LEFT) / (canvas.clientWidth - LEFT) * (last - first + 1)), first, last);

  function describe(event) {
    const lane = lanes.find(lane => event.offsetY >= lane.top && event.offsetY < lane.bottom);
    const sums = event.offsetX >= LEFT && lane?.buckets[bucketAt(event)];
    if (!sums) return "";
    return [`${accountName(lane.account)} at ${clock(bucketAt(event))}`,
      ...LAYERS.map((layer, i) => sums[i] && `${layer}: ${amount(sums[i])}`),
      sums[WAITED] && `waiting for a CPU: ${duration(sums[WAITED])}`].filter(Boolean).join("\n");
  }

  canvas.onpointerdown = event => {
    anchor = bucketAt(event);
    view.range = null;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = event => {
    showTip(event, anchor === null ? describe(event) : "");
    if (anchor === null) return;
    view.range = [Math.min(anchor, bucketAt(event)), Math.max(anchor, bucketAt(event))];
    draw();
  };
  canvas.onpointerup = canvas.onpointercancel = () => {
    anchor = null;
    refresh();
  };
  canvas.onpointerleave = event => showTip(event, "");
  canvas.onkeydown = event => {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction) return;
    event.preventDefault();
    const stride = Math.ceil((last - first + 1) / 30);
    const [from, to] = view.range ?? [first, first + stride - 1];
    const move = view.range ? direction * stride : 0, shift = clamp(move, first - from, last - to);
    view.range = event.shiftKey ? [from, clamp(to + move, from, last)] : [from + shift, to + shift];
    refresh();
  };
  return { load, draw };
})();
