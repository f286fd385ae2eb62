// Draws the lanes: samples by layer, losses, and beneath them the time that the vCPUs waited.
const timeline = (() => {
  const AXIS = 32, WAIT = 10, GAP = 6, BAR_PIXELS = 3, TICK_PIXELS = 130, DRAG_PIXELS = 4, PROGRAMS_SHOWN = 4;
  const BARS_MIN = 30;
  const LABEL = showsDomains ? 16 : 0;
  const canvas = canvasOf("timeline");
  /** @type {Sums} */ let sums;
  /** @type {Lane[]} */ let lanes = [];
  /** The lanes' tops, and then the height. @type {number[]} */ let tops = [];
  /** @type {{x: number, range: Span | null} | null} */ let drag = null;
  let [first, end] = allTime, step = 1, hidden = 0, tallest = 1, run = 0;

  /** @param {Sums} newSums */
  function load(newSums) {
    sums = newSums;
    [first, end] = view.window ?? allTime;
    // Between bars that are shorter than a sample, a busy domain would seem idle.
    const sampleNs = view.table.unit === "ns" ? heaviestUsualSample(sums) : 0;
    step = roundUp(Math.max(1, (end - first) * BAR_PIXELS / Math.max(canvas.clientWidth, 1),
      Math.min(2 * sampleNs / data.bucketNs, (end - first) / BARS_MIN)));
    ({ lanes, hidden, tallest } = sumLanes(sums, [first, end], step));
    run = lanes.length > 6 ? 18 : 38;
    tops = [0];
    lanes.forEach((lane, i) => tops.push(tops[i] + LABEL + run + (lane.waits ? WAIT : 0) + GAP));
  }

  /** @param {number} bucket */
  const xOf = bucket => Math.round(clamp((bucket - first) / (end - first), 0, 1) * canvas.clientWidth);
  /** @param {number} index @returns {Span} */
  const spanOfBar = index => [first + index * step, Math.min(first + (index + 1) * step, end)];
  /** @param {number} x */
  const barAt = x => Math.floor(clamp(x / canvas.clientWidth * (end - first), 0, end - first - 1) / step);
  /** @param {Lane} lane */
  const vcpuCount = lane => data.accounts[lane.account].vcpus.length;
  /** Of its vCPUs together. @param {Lane} lane @param {Span} span */
  const timeOfVcpus = (lane, [from, to]) => vcpuCount(lane) * (to - from) * data.bucketNs;

  /** @param {Surface} surface @param {Lane} lane @param {number} top */
  function drawLane({ width, fill, write }, lane, top) {
    const floor = top + LABEL + run;
    if (LABEL) write("text", accountName(lane.account), 2, top + LABEL / 2, width - 4);
    fill("line", 0, floor, width, 1);
    lane.bars.forEach((bar, index) => {
      const span = spanOfBar(index), x = xOf(span[0]), barWidth = xOf(span[1]) - x;
      const scale = run / Math.max(tallest, bar.weight);
      let y = floor;
      fill("dim", x, floor - bar.weight * scale, barWidth, bar.weight * scale);
      fill("match", x, y -= bar.matched * scale, barWidth, bar.matched * scale);
      if (!view.search)
        LAYERS.forEach((layer, i) => fill(layer, x, y -= bar.layers[i] * scale, barWidth, bar.layers[i] * scale));
      if (bar.weight > tallest) fill("text", x, floor - run, barWidth, 2);
      for (let stripe = 0; (bar.lost || bar.throttled) && stripe < run; stripe += 4)
        fill("lost", x, floor - run + stripe, barWidth, 2);
      if (bar.waited)
        fill("waiting", x, floor + 1, barWidth, Math.ceil(WAIT * Math.min(bar.waited / timeOfVcpus(lane, span), 1)));
    });
  }

  /** @param {Surface} surface @param {number} height */
  function drawAxis({ fill }, height) {
    const axis = prepare(canvasOf("axis"), AXIS);
    const tick = roundUp(Math.max(secondsAt((end - first) * TICK_PIXELS / axis.width), secondsAt(1)));
    for (let n = Math.ceil(secondsAt(first) / tick); n * tick < secondsAt(end); n++) {
      const bucket = n * tick * 1e9 / data.bucketNs, x = xOf(bucket), room = axis.width - x - 4;
      fill("line", x, 0, 1, height);
      axis.fill("line", x, 0, 1, AXIS);
      axis.write("text", count(secondsAt(bucket)) + " s", x + 4, 8, room);
      axis.write("quiet", clockAt(bucket), x + 4, 23, room);
    }
  }

  function draw() {
    const height = tops[lanes.length], surface = prepare(canvas, height), range = drag?.range ?? view.range;
    data.recorded.slice(1).forEach(([start], i) =>
      surface.fill("page", xOf(data.recorded[i][1]), 0, xOf(start) - xOf(data.recorded[i][1]), height));
    drawAxis(surface, height);
    lanes.forEach((lane, i) => drawLane(surface, lane, tops[i]));
    $("range").textContent = !range ?
      `Drag to select a range. A bar is ${duration(step * data.bucketNs)}. Clock times are in ${zoneAt(first)}.` +
      (hidden ? ` Left out: the ${plural(hidden, "lightest domain")}.` : "") :
      `${spanText(range)}, which is ${range.map(clockAt).join(" to ")} ${zoneAt(range[0])}`;
    if (!range) return;

    const [left, right] = range.map(xOf);
    lanes.forEach((_, i) => {
      surface.fill("veil", 0, tops[i] + LABEL, left, tops[i + 1] - tops[i] - LABEL);
      surface.fill("veil", right, tops[i] + LABEL, surface.width, tops[i + 1] - tops[i] - LABEL);
    });
    surface.outline("accent", left + 1, 1, right - left - 2, height - 2);
  }

  /** @param {MouseEvent} event */
  function describe({ offsetX, offsetY }) {
    const lane = lanes[tops.findIndex(top => top > offsetY) - 1], span = spanOfBar(barAt(offsetX));
    const bar = lane?.bars[barAt(offsetX)];
    const when = `${spanText(span)} (${clockAt(span[0])} ${zoneAt(span[0])})`;
    const isRecorded = data.recorded.some(([from, to]) => from < span[1] && to > span[0]);
    if (!bar) return [when, isRecorded ? "no samples" : "not recorded"];
    const programs = sumPrograms(sums, lane.account, span).slice(0, PROGRAMS_SHOWN);
    return [showsDomains && accountName(lane.account), when,
      ...programs.map(([name, weight]) => `${name}: ${amount(weight)}`),
      !view.search &&
        LAYERS.flatMap((layer, i) => bar.layers[i] ? [`${layer} ${share(bar.layers[i], bar.weight)}`] : []).join(", "),
      bar.matched && `matched: ${amount(bar.matched)}`,
      bar.waited && `waiting for a CPU: ${duration(bar.waited)}, ` +
        `${share(bar.waited, timeOfVcpus(lane, span))} of ${plural(vcpuCount(lane), "vCPU")}`,
      bar.lost && `${plural(bar.lost, "sample")} lost`,
      bar.throttled && `sampling was throttled for ${duration(bar.throttled)}`];
  }

  canvas.onpointerdown = event => {
    if (event.button || !event.isPrimary) return;
    drag = { x: event.offsetX, range: null };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = event => {
    showTip(event, drag ? [] : describe(event));
    if (!drag || (!drag.range && Math.abs(event.offsetX - drag.x) < DRAG_PIXELS)) return;
    const bars = [barAt(drag.x), barAt(event.offsetX)];
    drag.range = [spanOfBar(Math.min(...bars))[0], spanOfBar(Math.max(...bars))[1]];
    draw();
  };
  // A browser cancels a touch that turns out to be a scroll.
  canvas.onpointerup = canvas.onpointercancel = event => {
    const range = event.type === "pointerup" && drag?.range;
    drag = null;
    if (range) change({ range: spanParam(range) });
    draw();
  };
  canvas.onpointerleave = event => showTip(event);
  canvas.onkeydown = event => {
    if (event.key === "Enter") return zoomToRange();
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction) return;
    event.preventDefault();
    const stride = Math.min(step * Math.ceil((end - first) / step / 30), end - first);
    const [from, to] = view.range ?? [first, first + stride];
    const move = view.range ? direction * stride : 0, shift = clamp(move, first - from, end - to);
    const longer = clamp(to + move, from + 1, Math.max(end, to));
    change({ range: spanParam(event.shiftKey ? [from, longer] : [from + shift, to + shift]) }, "range");
  };

  function zoomToRange() {
    if (view.range) change({ window: spanParam(view.range) });
  }
  canvas.ondblclick = zoomToRange;
  return { load, draw, zoomToRange };
})();
