// All that the tools have about one kernel.

function opcodesPart(opcodes) {
  const rows = Object.entries(opcodes).map(([name, [unit, count]]) => ({ name, unit, count }));
  rows.sort((a, b) => b.count - a.count);
  const [total, list] = [sum(rows, (it) => it.count), h(".opcodes")];
  const row = ({ name, unit, count }) =>
    h(
      ".opcode",
      h("code", { title: `${name}: ${DATA.units[unit]}` }, name),
      amount("span.number", count),
      h("span.number.dim", percent(count, total)),
      bar(
        count,
        rows[0].count,
        DATA.units.map((_, other) => (other === unit ? count : 0)),
      ),
    );
  return rows.length > 0 && part("opcodes", "Opcodes", "", list, paged(list, rows, 12, row));
}

/** The first column of a table of `mem_profile`: a source line, or else an instruction. */
function accessColumn(rows) {
  if (!("offset" in rows[0])) return ["Line", (row) => sourceLabel(String(row.source)), ".wide"];
  return [
    "Instruction",
    (row) => h("span.source", h("span.dim", `${row.callee} ${row.offset}`), h("code", row.opcode)),
    ".wide",
  ];
}

function coalescingPart(table) {
  const waste = (row) => row.fetched_bytes - row.used_bytes;
  const rows = records(table).sort((a, b) => waste(b) - waste(a) || b.requests - a.requests);
  const meter = ({ used_bytes: used, fetched_bytes: fetched }) =>
    h(
      ".meter" + (used < 0.5 * fetched ? ".bad" : used < 0.9 * fetched ? ".warn" : ".good"),
      bar(used, fetched),
    );
  const columns = [
    accessColumn(rows),
    ["Requests", (row) => amount("span", row.requests), ".number"],
    ["Sectors each", (row) => (row.sectors / row.requests).toFixed(2), ".number"],
    ["Bytes used", (row) => percent(row.used_bytes, row.fetched_bytes), ".number"],
    ["", meter, ".meters"],
  ];
  return part(
    "coalescing",
    "Coalescing",
    "global memory, with the most bytes fetched in vain first",
    grid(columns, rows, 6),
  );
}

function conflictsPart(table) {
  const rows = records(table).sort((a, b) => b.conflicts - a.conflicts || b.requests - a.requests);
  const columns = [
    accessColumn(rows),
    ["Requests", (row) => amount("span", row.requests), ".number"],
    ["Conflicts", (row) => amount("span", row.conflicts), ".number"],
    ["For each", (row) => (row.conflicts / row.requests).toFixed(2), ".number"],
    ["", (row) => h(".meter.warn", bar(row.conflicts, rows[0].conflicts)), ".meters"],
  ];
  return part("conflicts", "Bank conflicts", "shared memory", grid(columns, rows, 4));
}

function callerPart({ number, caller: { ranges = [], stack = [] } }) {
  const frames = h(".frames");
  const more = paged(frames, stack, 6, (frame) => h("code", frame));
  const hint = [`launch ${exact(number)}`, ranges.join(" > ")].filter(Boolean).join(" in ");
  return stack.length > 0 && part("caller", "Launched from", hint, frames, more);
}

function kernelCard(program, index) {
  const kernel = program.kernels[index];
  const tables = kernel.parts.flatMap((from) =>
    [...from.tables, ...(from.sample?.tables ?? [])].map((table) => ({ ...table, from })),
  );
  /** The first table with this name and these columns. It is then no longer shown in the plain way. */
  function take(name, ...columns) {
    const fits = (it) =>
      it.name === name &&
      it.rows.length &&
      columns.every((column) => [...it.keys, ...it.values].includes(column));
    const found = tables.find(fits);
    if (found) found.isTaken = true;
    return found;
  }
  take("opcode", "opcode", "count");
  const [sass, accesses] = [
    take("sass", "callee", "offset", "sass", "source", "count"),
    take("global", "offset", "used_bytes"),
  ];
  const global = take("global_lines", "source", "used_bytes") ?? accesses;
  const shared = [take("shared_lines", "source", "conflicts"), take("shared", "offset", "conflicts")].find(
    Boolean,
  );
  const [cycles, time] = [
    take("from_cycles", "from_cycles", "count"),
    take("time", "statistic", "cycles", "MHz"),
  ];
  const timed = ["threads", "warps", "blocks"].find((unit) =>
    tables.some((it) => it.name === unit && it.values.includes("timed")),
  );
  const traced = kernel.parts.find((from) => from.timeline);

  const toolOf = (from) => program.runs[from.run].header.tool;
  function plain(table) {
    const whose = table.kind === "single" ? `, launch ${exact(table.from.sample.number)}` : "";
    const details = h(
      "details",
      h("summary", h("b", table.name), h("span.dim", ` ${toolOf(table.from)}${whose}`)),
    );
    details.addEventListener("toggle", () => details.append(...anyTable(table)), { once: true });
    details.open = !tables.some((it) => it.isTaken && it.from === table.from);
    return details;
  }
  const rest = tables.filter((it) => !it.isTaken && it.rows.length);
  const launches = kernel.parts.map((from) => `${exact(from.launches)} under ${toolOf(from)}`).join(", ");
  const isAlike = kernel.parts.every((from) => from.launches === kernel.parts[0].launches);
  const missing = [
    !sass && ["source beside SASS", "bb_count --set sass=true"],
    cycles && !traced && ["an SM timeline", "thread_time --set trace=true"],
  ].filter(Boolean);
  return card(
    "kernel",
    kernelName(kernel.name),
    isAlike ? `${plural(kernel.parts[0].launches, "launch", "launches")} in all` : `launches: ${launches}`,
    /[<:]/.test(kernel.name) && h("code.whole", kernel.name),
    opcodesPart(kernel.opcodes),
    sass && listing(sass, accesses ? records(accesses) : []),
    global && coalescingPart(global),
    shared && conflictsPart(shared),
    cycles && timeHistogram(cycles, timed ?? "runs", time, time?.from.sample.number),
    traced && smTimeline(traced.timeline, traced.sample.number),
    kernel.parts[0].sample && callerPart(kernel.parts[0].sample),
    rest.length > 0 && part("tables", "Tables", "", rest.map(plain)),
    missing.map(([what, how]) => h("p.hint.missing", `For ${what}, run `, h("code", how))),
  );
}
