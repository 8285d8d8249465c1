// The launches of a program's runs, and their sums. In a timed run, copies and memsets are among them, and the work
// of each is its time.

function loadRun(stored, kernels) {
  const kinds = stored.kinds.map(([kernel, grid, block, work, units, stack, line, device, stream]) => {
    return { kernel: kernels[kernel], grid, block, work, units, stack, line, device, stream };
  });
  const added = (steps, total = 0) => new Float64Array(steps).map((step) => (total += step));
  const isTimed = stored.measure === "time";
  const run = {
    ...stored,
    kinds,
    isTimed,
    tool: stored.header.tool,
    numbers: added(stored.numbers),
    starts: added(stored.starts),
    hasWork: stored.measure !== "launches",
    hasUnits: kinds.some((kind) => kind.units.length),
    hasRanges: stored.nests.some(Boolean) || stored.others.some(([, nest]) => nest),
    /** An amount of its work, as text. */
    show: isTimed ? duration : brief,
    /** These take an index into the first rank's launches. */
    kindAt: (index) => kinds[run.order[index]],
    nestAt: (index) => run.nests[index] || NO_RANGE,
    workAt: (index) => (isTimed ? (run.durations[index] ?? 0) : run.kindAt(index).work),
    launchAt: (index) => ({
      run,
      index,
      number: run.numbers[index],
      kind: run.kindAt(index),
      nest: run.nestAt(index),
      work: run.workAt(index),
    }),
  };
  return run;
}

function loadProgram(stored) {
  const kernels = stored.kernels.map((kernel, index) => ({ ...kernel, index }));
  const shorts = new Map(stored.other_names);
  const byName = new Map([...kernels].reverse().map((kernel) => [kernel.name, kernel]));
  const program = {
    kernels,
    runs: stored.runs.map((run) => loadRun(run, kernels)),
    /** One that has no stored launch has no `index`. */
    kernelNamed: (name) => byName.get(name) ?? { name, short: shorts.get(name) ?? name },
  };
  return { ...program, whole: scopeOf(program, ROOT, -1) };
}

/** Calls `visit(kind, nest, launches, work)` for the launches of all ranks. */
function eachLaunch(run, visit) {
  for (let at = 0; at < run.order.length; at++) visit(run.kindAt(at), run.nestAt(at), 1, run.workAt(at));
  for (const [index, nest, launches, time] of run.others) {
    const kind = run.kinds[index];
    visit(kind, nest || NO_RANGE, launches, run.isTimed ? time : launches * kind.work);
  }
}

/** Rows of sums of a run's launches, in one array. */
function sumsTable(run, rows) {
  const [LAUNCHES, TRANSFERS, WORK, BYTES, UNITS] = [0, 1, 2, 3, 4];
  const width = UNITS + (run.hasUnits ? DATA.units.length : 0);
  const cells = new Float64Array(rows * width);
  return {
    cells,
    add(row, { kernel, work: bytes, units }, launches, work) {
      cells[row * width + (kernel.is_transfer ? TRANSFERS : LAUNCHES)] += launches;
      cells[row * width + WORK] += work;
      if (kernel.is_transfer) cells[row * width + BYTES] += launches * bytes;
      for (let unit = 0; unit < units.length; unit++)
        cells[row * width + UNITS + unit] += launches * units[unit];
    },
    addRow(row, table, other) {
      for (let at = 0; at < width; at++) cells[row * width + at] += table.cells[other * width + at];
    },
    launches: (row) => cells[row * width + LAUNCHES],
    transfers: (row) => cells[row * width + TRANSFERS],
    count: (row) => cells[row * width + LAUNCHES] + cells[row * width + TRANSFERS],
    work: (row) => cells[row * width + WORK],
    bytes: (row) => cells[row * width + BYTES],
    units: (row) => [...cells.subarray(row * width + UNITS, (row + 1) * width)],
  };
}

/** The launches in the nest `range`, and there in ranges whose name has the index `operator`, unless that is -1. */
function scopeOf(program, range, operator) {
  const inRange = within((nest) => nest === range);
  const isOperator = (nest) => nest !== ROOT && inRange[nest] && RANGES.nameIndex[nest] === operator;
  const has = operator < 0 ? inRange : within(isOperator);
  /** The row after those of the kernels has the sums over them all. */
  const ALL = program.kernels.length;
  function sumsOf(run) {
    const table = sumsTable(run, ALL + 1);
    eachLaunch(
      run,
      (kind, nest, count, work) => has[nest] && table.add(kind.kernel.index, kind, count, work),
    );
    for (let kernel = 0; kernel < ALL; kernel++) table.addRow(ALL, table, kernel);
    return [run, table];
  }
  const sums = new Map(program.runs.map(sumsOf));
  const present = program.runs.filter((run) => sums.get(run).count(ALL));
  const lead = present[0] ?? program.runs[0];
  /** The first run that has launches of the kernel here. */
  const runOf = (kernel) => present.find((run) => sums.get(run).count(kernel.index));
  const work = (kernel) => sums.get(lead).work(kernel.index);
  return {
    range,
    operator,
    has,
    ALL,
    sums,
    runOf,
    isWhole: range === ROOT && operator < 0,
    /** The run by whose work kernels are ranked, and the best that counts its work without timing it. */
    lead,
    counted: present.find((run) => run.hasWork && !run.isTimed),
    ranked: program.kernels.filter(runOf).sort((a, b) => work(b) - work(a)),
  };
}
