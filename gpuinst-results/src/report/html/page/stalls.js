// What `pc_sample` found: where the warps were, and why they did not go on.

const STALL_REASONS = new Map(
  Object.entries({
    barrier:
      "Held at __syncthreads() or another barrier until the rest of the block arrives. Look for uneven work before it.",
    branch_resolving:
      "A branch has not yet settled where the warp goes next. Fewer jumps and less divergence help.",
    dispatch_stall: "The instruction was ready, but a conflict in the dispatcher kept it back.",
    drain: "The warp has exited, and keeps its place until its last stores are done.",
    imc_miss: "An operand in constant memory, c[bank][offset], was not in the constant cache.",
    lg_throttle:
      "The queue for global and local accesses was full. Use fewer and wider ones, and look for spills.",
    long_scoreboard:
      "Needs the result of an earlier global, local or texture access. Coalescing and reuse shorten the wait.",
    math_pipe_throttle:
      "Other warps kept busy the arithmetic unit that this instruction needs. That unit is the limit.",
    membar: "Held at a fence, such as __threadfence(), until earlier accesses are done.",
    mio_throttle:
      "The queue that serves shared memory, special functions and indirect branches was full. Use wider accesses.",
    misc: "A cause that the hardware does not name.",
    no_instructions:
      "The next instruction had not been fetched, as in very short kernels, or code that outgrows its cache.",
    not_selected:
      "Ready, but the scheduler took another warp. Many of these mean that there are enough warps.",
    selected: "No stall: the warp issued an instruction.",
    short_scoreboard:
      "Needs the result of an earlier shared-memory access or special function, such as MUFU. Look for bank conflicts.",
    sleeping: "Every thread of the warp was asleep, blocked or had yielded, as after __nanosleep().",
    tex_throttle: "The queue for texture and surface instructions was full.",
    wait: "The fixed number of cycles until an earlier instruction's result can be used. More warps or unrolling hide it.",
    warpgroup_arrive: "Held at a WARPGROUP instruction, which orders the wgmma products of four warps.",
  }),
);

/** Sums rows of the table `instructions` by `keyOf`. Each sum has the other columns of its first row. */
function sumSamples(rows, keyOf) {
  const sums = new Map();
  for (const row of rows) {
    if (!sums.has(keyOf(row)))
      sums.set(keyOf(row), { ...row, samples: 0, not_issued: 0, reasons: new Map() });
    const it = sums.get(keyOf(row));
    it.samples += row.samples;
    it.not_issued += row.not_issued;
    it.reasons.set(row.reason, (it.reasons.get(row.reason) ?? 0) + row.samples);
  }
  return sums;
}

const rankedReasons = ({ reasons }) => [...reasons].sort((a, b) => b[1] - a[1]);

/** The reason with the most samples, and its share. */
function mainReason(sums) {
  const text = ([reason, samples]) => `${reason} ${percent(samples, sums.samples)}`;
  const ranked = rankedReasons(sums);
  const title = [...ranked.map(text), STALL_REASONS.get(ranked[0][0])].filter(Boolean).join("\n");
  return h("span.reason", { title }, text(ranked[0]));
}

function samplesParts(view, rows) {
  const samples = (it) => it.samples;
  const counts = [
    numberColumn("Samples", samples),
    shareColumn(samples, sum(rows, samples)),
    numberColumn("Not issued", (it) => it.not_issued, undefined, ".minor"),
  ];
  const explained = (reason) => [h("code", reason), h(".dim.meaning", STALL_REASONS.get(reason))];
  const reasons = [...sumSamples(rows, (row) => row.reason).values()];
  const columns = [
    textColumn("Reason", (it) => String(it.reason), explained, ".wide"),
    ...counts,
    barColumn("", (it) => bar(it.samples, most(reasons, samples)), ".meters"),
  ];
  const hasLines = rows.some((row) => row.source);
  const ofLine = ({ offset, source, ...row }) => ({ ...row, source: source || "(no line)" });
  const places = hasLines ? sumSamples(rows.map(ofLine), (row) => row.source) : sumSamples(rows, offsetOf);
  const main = textColumn(
    "Main reason",
    (it) => rankedReasons(it)[0][0],
    (_, it) => mainReason(it),
  );
  const options = { first: 5, rankedBy: "Samples" };
  const hint = "Not issued: no other warp filled the scheduler's cycle either";
  return [
    part("stalls", "Stall reasons", hint, grid("stalls", columns, reasons, options)),
    part(
      "samples",
      hasLines ? "Samples by line" : "Samples by instruction",
      "a warp is sampled at the instruction that waits, not at the one that it waits for",
      placesGrid(view, "samples", "line", [...places.values()], [...counts, main], options),
    ),
  ];
}
