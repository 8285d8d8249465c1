// The timeline of a timed run: what each stream did, the gaps in which a GPU did nothing, and the pauses for counting.

/** The lanes of one GPU, of which the last takes all further streams. Graphs may bring hundreds. */
const MAX_LANES = 12;

/** The run's launches are in the order of their starts. */
function lanesOf(run) {
  const [devices, { pauses }] = [new Map(), run];
  /** Adds the gaps up to `until`, without the pauses for counting. */
  function wait(gpu, until) {
    for (; pauses[gpu.pause]?.[0] < until; gpu.pause++) {
      const [start, end] = pauses[gpu.pause];
      if (start > gpu.idleFrom) gpu.gaps.push(gpu.idleFrom, start);
      gpu.idleFrom = Math.max(gpu.idleFrom, end);
    }
    if (until > gpu.idleFrom) gpu.gaps.push(gpu.idleFrom, until);
  }
  run.starts.forEach((start, index) => {
    const { device, stream } = run.kindAt(index);
    if (!devices.has(device)) devices.set(device, { streams: new Map(), gaps: [], end: 0, idleFrom: 0, pause: 0 });
    const gpu = devices.get(device);
    wait(gpu, start);
    gpu.end = Math.max(gpu.end, start + run.durations[index]);
    gpu.idleFrom = Math.max(gpu.idleFrom, gpu.end);
    if (!gpu.streams.has(stream)) gpu.streams.set(stream, []);
    gpu.streams.get(stream).push(index);
  });
  const length = most([...devices.values()], (gpu) => gpu.end);
  function ofLaunches(label, indices) {
    const [start, end] = [(at) => run.starts[indices[at]], (at) => start(at) + run.durations[indices[at]]];
    // Launches may overlap, so the ends alone are not in order.
    const reach = new Float64Array(indices.length);
    indices.forEach((_, at) => (reach[at] = Math.max(end(at), at && reach[at - 1])));
    return { label, indices, count: indices.length, start, end, reach: (at) => reach[at] };
  }
  function ofSpans(label, times) {
    const [start, end] = [0, 1].map((side) => (at) => times[2 * at + side]);
    return { label, count: times.length / 2, start, end, reach: end };
  }
  function ofDevice([device, gpu]) {
    wait(gpu, length);
    const [{ streams }, idle] = [gpu, ofSpans(`GPU ${device} idle`, gpu.gaps)];
    const busy = new Map([...streams].map(([stream, indices]) => [stream, sum(indices, run.workAt)]));
    const own = [...streams.keys()].sort((a, b) => busy.get(b) - busy.get(a));
    const rest = own.length > MAX_LANES ? own.splice(MAX_LANES - 1) : [];
    const shared = rest.flatMap((stream) => streams.get(stream)).sort((a, b) => a - b);
    const lanes = own
      .sort((a, b) => a - b)
      .map((stream) => ofLaunches(`stream ${stream}`, streams.get(stream)));
    return [...lanes, ...(rest.length ? [ofLaunches(`${rest.length} more`, shared)] : []), idle];
  }
  const lanes = [...devices].sort((a, b) => a[0] - b[0]).flatMap(ofDevice);
  if (pauses.length) lanes.push({ ...ofSpans("counting", pauses.flat()), isPause: true });
  return { length, lanes };
}

/** How much an item stands out. */
const [OUTSIDE, PLAIN, CHOSEN] = [0, 1, 2];

/** For each of `room` pixels: the item that has most of it, and the part that is filled from each level up. */
function rasterize(lane, room, from, to, levelOf) {
  const filled = [OUTSIDE, PLAIN, CHOSEN].map(() => new Float32Array(room));
  const [weights, items, scale] = [new Float64Array(room), new Int32Array(room).fill(-1), room / (to - from)];
  for (let at = firstWhere(lane.count, (at) => lane.reach(at) >= from); at < lane.count; at++) {
    const [left, right, level] = [
      (lane.start(at) - from) * scale,
      (lane.end(at) - from) * scale,
      levelOf(at),
    ];
    if (left >= room) break;
    for (let x = Math.max(0, Math.floor(left)); x < Math.min(room, right); x++) {
      const part = Math.min(right, x + 1) - Math.max(left, x);
      for (let below = OUTSIDE; below <= level; below++) filled[below][x] += part;
      // What the page is narrowed to stays within reach.
      const weight = part + (level > OUTSIDE);
      if (weight >= weights[x]) [weights[x], items[x]] = [weight, at];
    }
  }
  return { filled, items };
}

/** Round times about 100 pixels apart, with as many digits as tell them apart. */
function timeTicks(room, from, to) {
  const rough = Math.max(1, ((to - from) * 100) / room);
  const power = Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((it) => it * 10 ** power).find((it) => it >= rough);
  const unit = clamp(Math.floor(Math.log10(to) / 3), 0, TIME_UNITS.length - 1);
  const [digits, ticks] = [Math.max(0, 3 * unit - Math.floor(Math.log10(step))), []];
  for (let count = Math.ceil(from / step); count * step < to && ticks.length < room; count++) {
    const text = `${((count * step) / 1e3 ** unit).toFixed(digits)} ${TIME_UNITS[unit]}`;
    ticks.push([((count * step - from) * room) / (to - from), text]);
  }
  return ticks;
}

function streamsCard(run, view) {
  const [LANE, BAR, AXIS] = [24, 20, 18];
  const { lanes, length } = (run.lanes ??= lanesOf(run));
  let rasters = [];

  function levelOf({ indices }, at) {
    if (!indices) return PLAIN;
    if (!view.scope.has[run.nestAt(indices[at])]) return OUTSIDE;
    return run.kindAt(indices[at]).kernel === view.kernel ? CHOSEN : PLAIN;
  }
  function colourName({ indices, isPause }, at, level) {
    if (level !== PLAIN) return level === CHOSEN ? "chosen-bar" : "other";
    if (!indices) return isPause ? "other" : "idle";
    const { is_transfer, name } = run.kindAt(indices[at]).kernel;
    return is_transfer ? (name === "memset" ? "memset" : "copy") : "kernel";
  }
  function drawLabel(context, colour, lane, at, x, y, wide) {
    const isDark = ["chosen-bar", "kernel"].includes(colourName(lane, at, levelOf(lane, at)));
    context.save();
    context.beginPath();
    context.rect(x, y, wide - 4, BAR);
    context.clip();
    context.fillStyle = isDark ? "#fff" : colour("text");
    const text = lane.indices
      ? run.kindAt(lane.indices[at]).kernel.short
      : duration(lane.end(at) - lane.start(at));
    context.fillText(text, x + 4, y + 14);
    context.restore();
  }
  function drawLane(context, colour, lane, { filled, items }, y) {
    for (let [x, end] = [0, 0]; x < items.length; x = end) {
      const at = items[x];
      while (end < items.length && items[end] === at) end++;
      if (at < 0) continue;
      const wide = end - x;
      function box(level, high) {
        context.fillStyle = colour(colourName(lane, at, level));
        context.fillRect(x, y + BAR - high, wide > 3 ? wide - 1 : wide, high);
      }
      if (wide > 2) box(levelOf(lane, at), BAR);
      else
        filled.forEach(
          (parts, level) => parts[x] > 0 && box(level, clamp(Math.round(BAR * parts[x]), 2, BAR)),
        );
      if (wide > 44) drawLabel(context, colour, lane, at, x, y, wide);
      context.fillStyle = colour("text");
      if (view.launch?.run === run && view.launch.index === (lane.indices?.[at] ?? -1))
        context.fillRect(x, y + BAR, wide, 3);
    }
  }
  function draw(context, room, height, colour, from, to) {
    for (const [x, text] of timeTicks(room, from, to)) {
      context.fillStyle = colour("line");
      context.fillRect(Math.round(x), 0, 1, height);
      context.fillStyle = colour("dim");
      if (x + context.measureText(text).width + 4 < room) context.fillText(text, x + 4, height - 4);
    }
    rasters = lanes.map((lane) => rasterize(lane, room, from, to, (at) => levelOf(lane, at)));
    lanes.forEach((lane, row) => {
      drawLane(context, colour, lane, rasters[row], row * LANE);
      context.fillStyle = colour("dim");
      context.fillText(lane.label, -6 - context.measureText(lane.label).width, row * LANE + 14);
    });
  }
  function gap(lane, at) {
    const [start, end] = [lane.start(at), lane.end(at)];
    const next = firstWhere(run.starts.length, (index) => run.starts[index] >= end);
    const tip = [
      h("b", `${lane.label} for ${duration(end - start)}`),
      h("div", `from ${duration(start)}`),
      !lane.isPause && next < run.starts.length && h(".dim", `until ${run.kindAt(next).kernel.short}`),
    ];
    return { tip, open: () => made.zoom(1.5 * start - 0.5 * end, 1.5 * end - 0.5 * start) };
  }
  function pick(x, y) {
    const itemIn = (row) =>
      [0, -1, 1, -2, 2].map((step) => rasters[row]?.items[Math.floor(x) + step]).find((at) => at >= 0);
    const row = y === undefined ? lanes.findIndex((_, row) => itemIn(row) >= 0) : Math.floor(y / LANE);
    const [lane, at] = [lanes[row], itemIn(row)];
    if (at === undefined) return null;
    return lane.indices ? pickedLaunch(view, run.launchAt(lane.indices[at])) : gap(lane, at);
  }

  const hint = `${run.processes > 1 ? "of the first rank; " : ""}drag to zoom, and click to open`;
  const axis = { height: lanes.length * LANE + AXIS, left: 76, length: Math.max(1, length), least: 100 };
  const made = chartCard({ id: "streams", title: "Timeline", hint, ...axis, draw, pick });
  const keys = { kernel: "kernel", "chosen-bar": "chosen", copy: "copy", memset: "memset" };
  const legend = Object.entries(keys).map(([name, text]) => h("li", swatch(`var(--${name})`), text));
  const gaps = longestGaps(lanes).map(({ lane, at, time }) => link(gap(lane, at).open, duration(time)));
  made.append(h("ul.legend", legend, gaps.length > 0 && h("li.dim.end", "longest gaps", gaps)));
  return made;
}

function longestGaps(lanes, count = 3) {
  let longest = [];
  for (const lane of lanes.filter((lane) => !lane.indices && !lane.isPause)) {
    for (let at = 0; at < lane.count; at++) {
      const time = lane.end(at) - lane.start(at);
      if (time <= longest[count - 1]?.time) continue;
      longest = [...longest, { lane, at, time }].sort((a, b) => b.time - a.time).slice(0, count);
    }
  }
  return longest;
}
