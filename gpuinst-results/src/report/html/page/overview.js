// The sums over the launches: for the program and its kernels.

const tile = (value, label, classes = "") => h(".tile" + classes, h("b", value), h("span", label));
const countTile = (count, one, many, classes) => tile(exact(count), count === 1 ? one : many, classes);
const workOf = (run, work) => h("span", { title: exact(work) + (run.isTimed ? " ns" : "") }, run.show(work));

function clockTiles({ wall_ns, paused_ns, busy_ns, gpus }) {
  const [isLower, isUpper] = ["is_lower_bound", "is_upper_bound"].map((flag) => gpus.some((gpu) => gpu[flag]));
  const bound = isLower && isUpper ? ", roughly" : isLower ? ", at least" : isUpper ? ", at most" : "";
  const title = gpus
    .map((gpu) => `GPU ${gpu.device} of ${gpu.process}: ${percent(gpu.busy_ns, wall_ns)}`)
    .join("\n");
  const whose = gpus.length > 1 ? `busy, mean of ${gpus.length} GPUs` : "GPU busy";
  return [
    tile(duration(wall_ns), paused_ns ? `wall time, without ${duration(paused_ns)} of counting` : "wall time"),
    tile(h("span", { title }, percent(busy_ns, wall_ns)), whose + bound),
  ];
}

function tiles(scope, errors) {
  const { lead, counted, ALL, ranked } = scope;
  const sums = scope.sums.get(lead);
  return h(
    ".tiles",
    { id: "totals" },
    scope.isWhole && lead.gpus.length > 0 && clockTiles(lead),
    lead.isTimed && tile(workOf(lead, sums.work(ALL)), "GPU time, summed"),
    counted && tile(workOf(counted, scope.sums.get(counted).work(ALL)), counted.measure),
    countTile(sums.launches(ALL), "launch", "launches"),
    countTile(ranked.filter((kernel) => !kernel.is_transfer).length, "kernel", "kernels"),
    sums.transfers(ALL) > 0 && countTile(sums.transfers(ALL), "copy or memset", "copies and memsets"),
    errors !== null && countTile(errors, "error", "errors", errors ? ".bad" : ""),
  );
}

function mix(work, units) {
  const entry = (count, unit) =>
    count > 0 &&
    h(
      "li",
      { title: exact(count) },
      swatch(unitColour(unit)),
      DATA.units[unit],
      " ",
      h("b", percent(count, work)),
    );
  return units.length > 0 && h(".mix", bar(work, work, units), h("ul.legend", units.map(entry)));
}

/** `errors` is `null` if no tool looked for any. */
function summaryCard({ scope, narrow }, errors) {
  const { range, operator, ALL } = scope;
  const counted = scope.sums.get(scope.counted);
  const names = [range !== ROOT && rangePath(range), operator >= 0 && RANGES.names[operator]];
  const where = h("b", names.filter((name) => name !== false).join(" > … "));
  return h(
    "section.card.summary",
    tiles(scope, errors),
    counted && mix(counted.work(ALL), counted.units(ALL)),
    !scope.isWhole &&
      h(
        "p.filter",
        "Only in ",
        where,
        link(() => narrow(ROOT), "Show all"),
      ),
  );
}

const workHeading = (run) => (run.isTimed ? "Time" : run.hasWork ? "Work" : "Launches");

/** The columns for the work of a `sumsTable`'s rows. `rowOf` gives that of an item. */
function workColumns(run, sums, rowOf, total, longest) {
  const work = (item) => (sums.count(rowOf(item)) ? sums.work(rowOf(item)) : NaN);
  return [
    run.hasWork && numberColumn(workHeading(run), work, (work) => workOf(run, work)),
    shareColumn(work, total),
    barColumn(run.hasUnits ? "By unit" : "", (item) => bar(work(item), longest, sums.units(rowOf(item)))),
  ];
}

function kernelsCard(view) {
  const { lead, counted, ranked, ALL, runOf, sums } = view.scope;
  const [own, rowOf] = [sums.get(lead), (kernel) => kernel.index];
  const mean = (kernel) => own.work(kernel.index) / own.count(kernel.index);
  const otherWork = ({ index }) => (sums.get(counted).count(index) ? sums.get(counted).work(index) : NaN);
  const columns = [
    textColumn(
      "Kernel",
      (kernel) => kernel.short,
      (_, kernel) => kernelName(kernel),
      ".wide",
    ),
    numberColumn("Launches", (kernel) => sums.get(runOf(kernel)).count(kernel.index), exact),
    lead.isTimed && counted && numberColumn("Work", otherWork, undefined, ".minor"),
    lead.isTimed && numberColumn("Mean", mean, duration, ".minor"),
    ...workColumns(lead, own, rowOf, own.work(ALL), own.work(ranked[0].index)),
  ];
  const row = (kernel) => ({ ...pressable(() => view.open(kernel)), isChosen: () => kernel === view.kernel });
  const title = own.transfers(ALL) ? "Kernels and copies" : "Kernels";
  const textOf = ({ name, short }) => `${short} ${name}`;
  const options = { first: 10, rankedBy: workHeading(lead), row };
  return searchCard("kernels", title, `ranked by ${lead.measure}`, textOf, columns, ranked, options);
}
