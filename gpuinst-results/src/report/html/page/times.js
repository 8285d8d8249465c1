// What `thread_time` measured: the histogram of run times, and each SM's warps over a launch.

/** `statistics` is the table `time` of the launch with this number, and `unit` says what was timed. */
function timeHistogram(table, unit, statistics, number) {
  // The bars of different launches need not meet: each power of two from 16 on has two.
  const counts = new Map(table.rows);
  const [first, last] = [Math.min(...counts.keys()), Math.max(...counts.keys())];
  for (let power = 16; power <= last; power *= 2) {
    for (const from of [power, 1.5 * power])
      if (from > first && from < last && !counts.has(from)) counts.set(from, 0);
  }
  const rows = [...counts].sort((a, b) => a[0] - b[0]);
  const [top, all] = [most(rows, (row) => row[1]), sum(rows, (row) => row[1])];
  const column = ([from, count], index) =>
    h(
      ".column",
      { title: `${exact(count)} ${unit} from ${exact(from)} cycles` },
      h(
        ".stick",
        h("span", count > 0 && rows.length <= 20 && percent(count, all)),
        h("i", { style: { height: `${(100 * count) / top}px` } }),
      ),
      h("span.dim", index % Math.ceil(rows.length / 16) === 0 && brief(from)),
    );
  const figure = ({ statistic, cycles, MHz }) =>
    h("li", `${statistic} `, h("b", MHz ? `${(cycles / MHz).toFixed(2)} µs` : `${exact(cycles)} cycles`));
  const figures =
    statistics && h("ul.legend", h("li.dim", `launch ${exact(number)}`), records(statistics).map(figure));
  return part("times", `Run time of ${unit}`, "by cycles", h(".histogram", rows.map(column)), figures);
}

function smTimeline({ nanoseconds, sms }, number) {
  const [rows, canvas] = [Object.entries(sms), h("canvas.sms")];
  const top = most(rows, ([, steps]) => most(steps)) || 1;
  const [left, bottom] = [52, 20];
  canvas.style.height = `${Math.max(48, 2 * rows.length) + bottom}px`;
  painter(canvas, (context, width, height, colour) => {
    const [room, rise] = [width - left, (height - bottom) / rows.length];
    context.fillStyle = colour("accent");
    rows.forEach(([, steps], row) =>
      steps.forEach((warps, step) => {
        const [start, end] = [step, step + 1].map((edge) => Math.round(left + (edge * room) / steps.length));
        context.globalAlpha = warps && 0.1 + (0.9 * warps) / top;
        context.fillRect(start, row * rise, end - start, rise);
      }),
    );
    Object.assign(context, { globalAlpha: 1, fillStyle: colour("dim"), textAlign: "right" });
    const every = Math.ceil(40 / rise);
    rows.forEach(([sm], row) => row % every || context.fillText(`SM ${sm}`, left - 6, row * rise + 9));
    for (const share of [0.25, 0.5, 0.75, 1]) {
      context.fillText(`${((share * nanoseconds) / 1e3).toFixed(1)} µs`, left + share * room, height - 4);
    }
  });
  canvas.onmousemove = ({ offsetX, offsetY }) => {
    const [sm, steps = []] = rows[Math.floor((offsetY / (canvas.clientHeight - bottom)) * rows.length)] ?? [];
    const warps = steps[Math.floor(((offsetX - left) / (canvas.clientWidth - left)) * steps.length)];
    canvas.title = warps === undefined ? "" : `SM ${sm}: ${plural(warps, "warp")}`;
  };
  const hint = `warps on each of ${plural(rows.length, "SM")} in launch ${exact(number)}; the strongest shade is ${top}`;
  return part("timeline", "SM timeline", hint, canvas);
}
