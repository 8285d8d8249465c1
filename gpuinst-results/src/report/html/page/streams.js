// The timeline of a timed run: what each stream did, and the gaps in which a GPU did nothing.

/** The lanes of one GPU, of which the last takes all further streams. Graphs may bring hundreds. */
const MAX_LANES = 12;

/** The run's launches are in the order of their starts. */
function lanesOf(run) {
  const devices = new Map();
  run.starts.forEach((start, index) => {
    const { device, stream } = run.kindAt(index);
    if (!devices.has(device)) devices.set(device, { streams: new Map(), gaps: [], end: 0 });
    const gpu = devices.get(device);
    if (start > gpu.end) gpu.gaps.push(gpu.end, start);
    gpu.end = Math.max(gpu.end, start + run.durations[index]);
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
  function ofDevice([device, { streams, gaps, end: last }]) {
    if (last < length) gaps.push(last, length);
    const [start, end] = [0, 1].map((side) => (at) => gaps[2 * at + side]);
    const idle = { label: `GPU ${device} idle`, count: gaps.length / 2, start, end, reach: end };
    const busy = new Map([...streams].map(([stream, indices]) => [stream, sum(indices, run.workAt)]));
    const own = [...streams.keys()].sort((a, b) => busy.get(b) - busy.get(a));
    const rest = own.length > MAX_LANES ? own.splice(MAX_LANES - 1) : [];
    const shared = rest.flatMap((stream) => streams.get(stream)).sort((a, b) => a - b);
    const lanes = own
      .sort((a, b) => a - b)
      .map((stream) => ofLaunches(`stream ${stream}`, streams.get(stream)));
    return [...lanes, ...(rest.length ? [ofLaunches(`${rest.length} more`, shared)] : []), idle];
  }
  return { length, lanes: [...devices].sort((a, b) => a[0] - b[0]).flatMap(ofDevice) };
}

/** For each of `room` pixels, the part of it that the lane fills, and the item with the highest `weigh(at, part)`. */
function rasterize(lane, room, from, to, weigh) {
  const [filled, weights, items] = [
    new Float32Array(room),
    new Float64Array(room),
    new Int32Array(room).fill(-1),
  ];
  const scale = room / (to - from);
  for (let at = firstWhere(lane.count, (at) => lane.reach(at) >= from); at < lane.count; at++) {
    const [left, right] = [(lane.start(at) - from) * scale, (lane.end(at) - from) * scale];
    if (left >= room) break;
    for (let x = Math.max(0, Math.floor(left)); x < Math.min(room, right); x++) {
      const part = Math.min(right, x + 1) - Math.max(left, x);
      const weight = weigh(at, part);
      filled[x] += part;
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

  function colourName(index) {
    const { kernel } = run.kindAt(index);
    if (!view.scope.has[run.nestAt(index)]) return "other";
    if (kernel === view.kernel) return "tensor";
    return kernel.is_transfer ? (kernel.name === "memset" ? "integer" : "memory") : "FP32";
  }
  function drawLane(context, colours, lane, { filled, items }, y) {
    for (let [x, end] = [0, 0]; x < items.length; x = end) {
      const at = items[x];
      while (end < items.length && items[end] === at) end++;
      if (at < 0) continue;
      const [index, wide] = [lane.indices?.[at], end - x];
      // What shares a pixel with idle time is as high as its share.
      const high = wide > 2 ? BAR : clamp(BAR * filled[x], 2, BAR);
      context.fillStyle = colours[lane.indices ? colourName(index) : "idle"];
      context.fillRect(x, y + BAR - high, wide > 3 ? wide - 1 : wide, high);
      context.fillStyle = colours.text;
      if (view.launch?.run === run && lane.indices && index === view.launch.index)
        context.fillRect(x, y + BAR, wide, 3);
      if (wide < 44) continue;
      context.save();
      context.beginPath();
      context.rect(x, y, wide - 4, BAR);
      context.clip();
      if (lane.indices && ["tensor", "FP32"].includes(colourName(index))) context.fillStyle = "#fff";
      const text = lane.indices ? run.kindAt(index).kernel.short : duration(lane.end(at) - lane.start(at));
      context.fillText(text, x + 4, y + 14);
      context.restore();
    }
  }
  function draw(context, room, height, colour, from, to) {
    const names = ["other", "tensor", "integer", "memory", "FP32", "idle", "text", "dim", "line"];
    const colours = Object.fromEntries(names.map((name) => [name, colour(name)]));
    for (const [x, text] of timeTicks(room, from, to)) {
      context.fillStyle = colours.line;
      context.fillRect(Math.round(x), 0, 1, height);
      context.fillStyle = colours.dim;
      if (x + context.measureText(text).width + 4 < room) context.fillText(text, x + 4, height - 4);
    }
    rasters = lanes.map((lane, row) => {
      // What the page is narrowed to stays in sight.
      const weigh = (at, part) => part + (lane.indices ? view.scope.has[run.nestAt(lane.indices[at])] : 0);
      const raster = rasterize(lane, room, from, to, weigh);
      drawLane(context, colours, lane, raster, row * LANE);
      context.fillStyle = colours.dim;
      context.fillText(lane.label, -6 - context.measureText(lane.label).width, row * LANE + 14);
      return raster;
    });
  }
  function gap(lane, at) {
    const [start, end] = [lane.start(at), lane.end(at)];
    const next = firstWhere(run.starts.length, (index) => run.starts[index] >= end);
    const tip = [
      h("b", `${lane.label} for ${duration(end - start)}`),
      h("div", `from ${duration(start)}`),
      next < run.starts.length && h(".dim", `until ${run.kindAt(next).kernel.short}`),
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
  const keys = { FP32: "kernel", tensor: "chosen", memory: "copy", integer: "memset" };
  const legend = Object.entries(keys).map(([name, text]) => h("li", swatch(`var(--${name})`), text));
  const gaps = longestGaps(lanes).map(({ lane, at, time }) =>
    h("li", link(gap(lane, at).open, duration(time))),
  );
  made.append(h("ul.legend", legend, gaps.length > 0 && [h("li.dim.end", "longest gaps"), gaps]));
  return made;
}

function longestGaps(lanes, count = 3) {
  let longest = [];
  for (const lane of lanes.filter((lane) => !lane.indices)) {
    for (let at = 0; at < lane.count; at++) {
      const time = lane.end(at) - lane.start(at);
      if (time <= longest[count - 1]?.time) continue;
      longest = [...longest, { lane, at, time }].sort((a, b) => b.time - a.time).slice(0, count);
    }
  }
  return longest;
}
