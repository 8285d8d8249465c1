// How far each kernel is from the GPU's limits, and where those come from.

const rate = (perSecond, unit) =>
  scaled(perSecond, ["", "k", "M", "G", "T", "P"].map((prefix) => prefix + unit));
const gigahertz = (kilohertz) => `${(kilohertz / 1e6).toFixed(3)} GHz`;

/** The kernels that `run` has counts of, the longest first. */
function ratedKernels(program, run) {
  const index = program.runs.indexOf(run);
  const rated = (kernel) => ({ kernel, ...kernel.parts.find((part) => part.run === index)?.rating });
  const all = program.kernels.map(rated).filter((it) => it.known_ns > 0);
  return all.sort((a, b) => b.known_ns - a.known_ns);
}

/** Both axes are logarithmic. A kernel without FLOPs or without bytes has no place on them. */
function rooflineChart(rated, { bytes_per_second: bandwidth, flops }, open) {
  const points = rated.filter((it) => it.flops_per_second > 0 && it.bytes_per_second > 0);
  const roofs = flops.filter((it) => ["scalar fp32", "tensor tf32", "tensor bf16"].includes(it.name));
  if (!points.length || !bandwidth || !roofs.length) return null;
  const [top, longest] = [Math.log10(most(flops, (it) => it.per_second)) + 0.2, points[0].known_ns];
  const [left, bottom, firstX, lastX, depth] = [76, 34, -2, 4, 5];
  const canvas = h("canvas", { ariaLabel: "Roofline. The table below has its figures.", style: { height: "300px" } });
  const tip = h(".tip", { hidden: true });
  const x = (intensity) =>
    left + ((clamp(Math.log10(intensity), firstX, lastX) - firstX) / (lastX - firstX)) * (canvas.clientWidth - left - 16);
  const y = (speed) => (Math.min(top - Math.log10(speed), depth) / depth) * (canvas.clientHeight - bottom);
  const place = (it) => [x(it.flops_per_second / it.bytes_per_second), y(it.flops_per_second)];
  const radius = (it) => 3 + 9 * Math.sqrt(it.known_ns / longest);

  painter(canvas, (context, width, height, colour) => {
    const line = (...ends) => {
      context.beginPath();
      ends.forEach((end) => context.lineTo(...end));
      context.stroke();
    };
    Object.assign(context, { fillStyle: colour("dim"), strokeStyle: colour("line"), textAlign: "center" });
    for (let power = firstX; power <= lastX; power++) {
      line([x(10 ** power), 0], [x(10 ** power), height - bottom]);
      const text = exact(10 ** power);
      const last = width - context.measureText(text).width / 2;
      context.fillText(text, Math.min(x(10 ** power), last), height - bottom + 14);
    }
    context.fillText("FLOPs for each byte of distinct memory", (left + width) / 2, height - 4);
    context.textAlign = "right";
    for (let power = Math.ceil(top - depth); power <= top; power++) {
      line([left, y(10 ** power)], [x(Infinity), y(10 ** power)]);
      context.fillText(rate(10 ** power, "FLOP/s").replace(/\.0+ /, " "), left - 6, y(10 ** power) + 4);
    }
    context.strokeStyle = colour("dim");
    for (const { name, per_second } of roofs) {
      const start = Math.max(10 ** firstX, 10 ** (top - depth) / bandwidth);
      line([x(start), y(start * bandwidth)], [x(per_second / bandwidth), y(per_second)], [x(Infinity), y(per_second)]);
      context.fillText(name, x(Infinity) - 4, y(per_second) + 12);
    }
    Object.assign(context, { fillStyle: colour("accent"), globalAlpha: 0.6 });
    for (const point of points) {
      context.beginPath();
      context.arc(...place(point), radius(point), 0, 2 * Math.PI);
      context.fill();
    }
  });
  function pick({ offsetX, offsetY }) {
    const distance = (it) => Math.hypot(place(it)[0] - offsetX, place(it)[1] - offsetY);
    const nearest = best(points, (it) => -distance(it));
    return distance(nearest) <= radius(nearest) + 4 ? nearest : null;
  }
  canvas.onpointermove = (event) => {
    const it = pick(event);
    tip.hidden = !it;
    if (!it) return;
    fill(tip, h("b", it.kernel.short), h("div", `${rate(it.flops_per_second, "FLOP/s")} · ${rate(it.bytes_per_second, "B/s")} · ${it.verdict}`));
    tip.style.inset = `${event.offsetY + 14}px auto auto ${clamp(event.offsetX, 0, canvas.clientWidth - tip.offsetWidth)}px`;
  };
  canvas.onpointerleave = () => (tip.hidden = true);
  canvas.onclick = (event) => pick(event) && open(pick(event).kernel);
  return h(".chart", canvas, tip);
}

function peaksList({ device, bytes_per_second, flops }) {
  const memory = `2 × ${exact(device.bus_bits / 8)} bytes × ${gigahertz(device.memory_clock_khz)}`;
  const arithmetic = ({ name, per_cycle, per_second }) =>
    h("li", `${name}: ${device.sms} SMs × ${exact(per_cycle)} a cycle × ${gigahertz(device.clock_khz)} = `, h("b", rate(per_second, "FLOP/s")));
  return h(
    "details",
    { id: "peaks" },
    h("summary", `The peaks of ${device.name}, at its highest clocks`),
    h("ul", bytes_per_second && h("li", `memory: ${memory} = `, h("b", rate(bytes_per_second, "B/s"))), flops.map(arithmetic)),
  );
}

/** It is of the whole run, whatever range is chosen. */
function rooflineCard(run, { program, open }) {
  const rated = ratedKernels(program, run);
  if (!run.peaks || !rated.length) return null;
  const share = (value) => `${Math.round(100 * value)}%`;
  const columns = [
    textColumn("Kernel", (it) => it.kernel.short, (_, it) => kernelName(it.kernel), ".wide"),
    numberColumn("Time", (it) => it.known_ns, duration),
    numberColumn("FLOP/s", (it) => it.flops_per_second, (value) => rate(value, ""), ".minor"),
    numberColumn("Bytes/s", (it) => it.bytes_per_second, (value) => rate(value, ""), ".minor"),
    numberColumn("Occupancy", (it) => it.occupancy ?? NaN, share, ".minor"),
    numberColumn("Of limit", (it) => it.share_of_limit, share),
    textColumn("Verdict", (it) => it.verdict ?? ""),
  ];
  const row = (it) => pressable(() => open(it.kernel));
  const table = grid("roofline", columns, rated, { first: 5, rankedBy: "Time", row });
  const hint = "of the whole run; a circle's area goes with its kernel's time";
  return card("roofline", "Roofline", hint, rooflineChart(rated, run.peaks, open), table, peaksList(run.peaks));
}
