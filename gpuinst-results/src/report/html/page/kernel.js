// All that the tools have about one kernel.

function opcodesPart(table) {
  const rows = records(table).sort((a, b) => b.count - a.count);
  const [total, list] = [sum(rows, (it) => it.count), h(".opcodes")];
  const row = ({ opcode, unit, count }) =>
    h(
      ".opcode",
      h("code", { title: `${opcode}: ${DATA.units[unit]}` }, opcode),
      amount("span.number", count),
      h("span.number.dim", percent(count, total)),
      bar(
        count,
        rows[0].count,
        DATA.units.map((_, other) => (other === unit ? count : 0)),
      ),
    );
  return part("opcodes", "Opcodes", "", list, paged(list, rows, 12, row));
}

/** The sums of a part's tables over its nests in `scope`. See `by_range.rs` for how they are stored. */
function tablesIn(scope, { tables, by_range: { nests, sums } }) {
  const rows = tables.map(() => new Map());
  for (const [, index] of nests.filter(([nest]) => scope.has[nest || NO_RANGE])) {
    sums[index].forEach((numbers, table) => {
      const { keys, values, rows: all } = tables[table];
      for (let at = 0; at < numbers.length; at += 1 + values.length) {
        const row = rows[table].get(numbers[at]) ?? all[numbers[at]].slice().fill(0, keys.length);
        values.forEach((_, value) => (row[keys.length + value] += numbers[at + 1 + value]));
        rows[table].set(numbers[at], row);
      }
    });
  }
  return tables.map((table, index) => ({ ...table, rows: [...rows[index].values()] }));
}

/** What each run has about the kernel in `scope`. One whose tables cannot be narrowed has a `caveat`. */
function partsIn({ program, scope, kernel }) {
  return kernel.parts.map((part) => {
    const run = program.runs[part.run];
    const [here, all] = [scope, program.whole].map((it) => it.sums.get(run).count(kernel.index));
    if (here === all || !part.tables.length) return { ...part, run };
    if (here && part.by_range) return { ...part, run, tables: tablesIn(scope, part) };
    const why = here
      ? "it is in too many ranges to keep them apart, unless the page is made with --range"
      : "it has none in the chosen range";
    return {
      ...part,
      run,
      caveat: `The tables of ${run.tool} cover ${plural(all, "launch", "launches")} in all: ${why}.`,
    };
  });
}

function launchesHint({ program, scope, kernel }) {
  const [here, all] = [scope, program.whole].map((it) => (run) => it.sums.get(run).count(kernel.index));
  const count = (run) => (here(run) < all(run) ? `${exact(here(run))} of its ` : "") + exact(all(run));
  const [one, many] = kernel.is_transfer ? ["transfer", "transfers"] : ["launch", "launches"];
  const runs = program.runs.filter(all);
  if (runs.every((run) => count(run) === count(runs[0])))
    return `${count(runs[0])} ${all(runs[0]) === 1 ? one : many}`;
  return `${many}: ${runs.map((run) => `${count(run)} under ${run.tool}`).join(", ")}`;
}

function timeTiles({ scope, kernel: { index, is_transfer } }) {
  const [run, sums] = [scope.lead, scope.sums.get(scope.lead)];
  if (!run.isTimed || !sums.count(index)) return null;
  const [time, bytes] = [sums.work(index), sums.bytes(index)];
  return h(
    ".tiles",
    tile(workOf(run, time), "GPU time"),
    tile(duration(time / sums.count(index)), "mean"),
    is_transfer && [
      tile(size(bytes), "in all"),
      time > 0 && tile(`${size((1e9 * bytes) / time)}/s`, "mean rate"),
    ],
  );
}

function kernelCard(view) {
  const [{ kernel }, parts] = [view, partsIn(view)];
  const tables = parts.flatMap((from) =>
    [...from.tables, ...(from.sample?.tables ?? [])].map((table) => ({ ...table, from })),
  );
  /** The first table with this name and these columns. It is then no longer shown in the plain way. */
  function take(name, columns) {
    const has = (table) => (column) => [...table.keys, ...table.values].includes(column);
    const found = tables.find(
      (it) => it.name === name && it.rows.length && columns.split(" ").every(has(it)),
    );
    if (found) found.isTaken = found.from.isKnown = true;
    return found;
  }
  const rowsOf = (table) => (table ? records(table) : []);
  const opcodes = take(DATA.opcodes, "opcode unit count");
  take("opcode", "opcode count");
  const code = {
    sass: take("sass", "callee offset sass source count"),
    samples: take("instructions", "callee offset opcode source reason samples not_issued"),
    global: take("global", "offset used_bytes"),
    shared: take("shared", "offset conflicts"),
  };
  const rows = Object.fromEntries(Object.entries(code).map(([name, table]) => [name, rowsOf(table)]));
  if (code.samples) {
    for (const name of ["stalls", "lines"]) take(name, "reason samples");
    // No other view has all the reasons of each instruction.
    code.samples.isTaken = false;
  }
  const global = take("global_lines", "source used_bytes") ?? code.global;
  const shared = take("shared_lines", "source conflicts") ?? code.shared;
  const [cycles, time] = [take("from_cycles", "from_cycles count"), take("time", "statistic cycles MHz")];
  const timed = ["threads", "warps", "blocks"].find((unit) =>
    tables.some((it) => it.name === unit && it.values.includes("timed")),
  );
  const traced = parts.find((from) => from.timeline);

  function plain(table) {
    const { run, sample } = table.from;
    const whose = table.kind === "single" ? `, launch ${exact(sample.number)}` : "";
    const details = h("details", h("summary", h("b", table.name), h("span.dim", ` ${run.tool}${whose}`)));
    details.addEventListener("toggle", () => details.append(anyTable(run.tool, table)), { once: true });
    details.open = !table.from.isKnown;
    return details;
  }
  const rest = tables.filter((it) => !it.isTaken && it.rows.length && it.name !== DATA.opcodes);
  const missing = [
    !code.sass && !kernel.is_transfer && ["source beside SASS", "bb_count --set sass=true"],
    cycles && !traced && ["an SM timeline", "thread_time --set trace=true"],
  ].filter(Boolean);
  const launch = launchPart(view);
  const made = card(
    "kernel",
    kernelName(kernel),
    launchesHint(view),
    kernel.name !== kernel.short && h("code.whole", kernel.name),
    parts.map(({ caveat }) => caveat && h("p.warn.caveat", caveat)),
    timeTiles(view),
    view.launch && launch,
    opcodes && opcodesPart(opcodes),
    code.samples && samplesParts(view, rows.samples),
    listing(rows),
    global && coalescingPart(view, global),
    shared && conflictsPart(view, shared),
    cycles && timeHistogram(cycles, timed ?? "runs", time, time?.from.sample.number),
    traced && smTimeline(traced.timeline, traced.sample.number),
    !view.launch && launch,
    rest.length > 0 && part("tables", "Tables", "", rest.map(plain)),
    missing.map(([what, how]) => h("p.hint.missing", `For ${what}, run `, h("code", how))),
  );
  return Object.assign(made, { tabIndex: -1 });
}
