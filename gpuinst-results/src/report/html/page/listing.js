// A kernel's source beside its SASS, coloured by execution count and by samples.

/** A long pane is laid out in chunks of this many rows, each only once it is in sight. */
const CHUNK = 100;
const LONG = 1000;

/** Joins the rows of the tables that have an `offset`. Without `sass` it has only the opcodes of those. */
function instructionsOf({ sass, samples, global, shared }) {
  const all = new Map();
  function at(row) {
    const key = offsetOf(row);
    if (!all.has(key)) {
      const { callee = "", offset, sass: text = row.opcode, source = "" } = row;
      all.set(key, {
        callee: String(callee),
        offset,
        text,
        source,
        notes: [],
        tags: [`offset ${key}`, `line ${source}`],
      });
    }
    return all.get(key);
  }
  for (const row of sass) at(row).count = row.count;
  for (const sums of sumSamples(samples, offsetOf).values()) at(sums).sampled = sums;
  // `mem_profile` may give an inlined access another line than the listing does.
  function access(tag, row, note, loss) {
    at(row).tags.push(`${tag} ${row.source}`);
    at(row).notes.push(note);
    Object.assign(at(row), { requests: (at(row).requests ?? 0) + row.requests, loss });
  }
  for (const row of global) {
    const note = `${percent(row.used_bytes, row.fetched_bytes)} of fetched bytes used`;
    access("global", row, note, row.fetched_bytes - row.used_bytes);
  }
  for (const row of shared) access("shared", row, plural(row.conflicts, "conflict"), row.conflicts);
  return [...all.values()].sort((a, b) => a.callee.localeCompare(b.callee) || a.offset - b.offset);
}

/** The source lines with the sums over their instructions, and the lines around them. The hottest file comes first. */
function linesOf(instructions, samples, heat) {
  const [files, sampled] = [new Map(), sumSamples(samples, (row) => row.source)];
  for (const { source, count = 0, requests = 0 } of instructions) {
    const at = place(source);
    if (!at) continue;
    const lines = files.get(at.file) ?? files.set(at.file, new Map()).get(at.file);
    const sums = lines.get(at.line) ?? { source, count: 0, requests: 0, sampled: sampled.get(source) };
    lines.set(at.line, { ...sums, count: sums.count + count, requests: sums.requests + requests });
  }
  const ofFile = ([file, named]) => {
    const { lines, problem } = DATA.sources[file];
    const around = (line) =>
      [-4, -3, -2, -1, 1, 2, 3, 4].map((step) => line + step).filter((near) => near in lines);
    const numbers = [...new Set([...named.keys()].flatMap((line) => [line, ...around(line)]))].sort(
      (a, b) => a - b,
    );
    return {
      file,
      problem,
      lines: numbers.map((line) => ({ ...named.get(line), line, text: lines[line] ?? "" })),
    };
  };
  return [...files].map(ofFile).sort((a, b) => sum(b.lines, heat) - sum(a.lines, heat));
}

/** Gives a way to make the rows of `items`, which start with a cell for each of `measures`. The last one tints the row. */
function heatRows(measures, items) {
  const hottest = measures.map(({ of }) => most(items, of));
  return (item, label) => {
    const heats = measures.map(({ of }, index) => ({
      "--heat": Math.sqrt(of(item) / (hottest[index] || 1)),
    }));
    const cell = ({ of, name }, index) =>
      h(
        "span.count",
        { style: heats[index], title: `${exact(of(item))} ${name}` },
        of(item) > 0 && brief(of(item)),
      );
    const notes = [item.sampled && mainReason(item.sampled), ...(item.notes ?? [])].filter(Boolean);
    const text = [h("span.at", label), h("code", item.text), notes.map((note) => h("span.note", note))];
    return h(".row", { style: heats.at(-1) }, measures.map(cell), text);
  };
}

/** The arrow keys choose the rows that can be clicked. */
function pane(label, rows) {
  const chunks = [];
  for (let start = 0; start < rows.length; start += CHUNK) {
    const some = rows.slice(start, start + CHUNK);
    chunks.push(h(".chunk", { style: { "--rows": some.length } }, some));
  }
  let current = -1;
  function reveal(row) {
    current = rows.indexOf(row);
    element.scrollTop = ((current + 0.5) / rows.length) * element.scrollHeight - element.clientHeight / 2;
  }
  function onkeydown(event) {
    if (!["ArrowDown", "ArrowUp"].includes(event.key) || event.altKey || event.metaKey) return;
    const further =
      event.key === "ArrowDown" ? rows.slice(current + 1) : rows.slice(0, Math.max(0, current)).reverse();
    const next = further.find((row) => row.onclick);
    if (!next) return;
    event.preventDefault();
    next.click();
    reveal(next);
  }
  function onclick({ target }) {
    current = rows.indexOf(target.closest(".row"));
  }
  const properties = { tabIndex: 0, ariaLabel: label, onkeydown, onclick };
  const element = h(rows.length > LONG ? ".pane.long" : ".pane", properties, chunks);
  return { element, reveal };
}

/** `tables` has the rows for `instructionsOf`. The part's `follow` shows the place that the URL has under `at`. */
function listing(tables) {
  const instructions = instructionsOf(tables);
  if (!instructions.length) return null;
  const measure = (name, of) => instructions.some(of) && { name, of: (item) => of(item) ?? 0 };
  const measures = [
    measure("executions", (it) => it.count),
    measure("samples", (it) => it.sampled?.samples),
  ].filter(Boolean);
  if (!measures.length) measures.push({ name: "requests", of: (it) => it.requests ?? 0 });
  const heat = measures.at(-1).of;
  const files = linesOf(instructions, tables.samples, heat);
  const lines = files.flatMap((file) => file.lines);
  const [lineRow, sassRow] = [lines, instructions].map((items) => heatRows(measures, items));
  const [source, sass] = [
    pane("Source", files.flatMap(fileRows)),
    pane("SASS", instructions.flatMap(instructionRows)),
  ];
  const lineOf = new Map(lines.map((it) => [it.source, it]));

  function fileRows({ file, problem, lines }) {
    const rows = lines.flatMap((it, index) => {
      it.row = lineRow(it, it.line);
      if (it.source) it.row.onclick = () => choose(`line ${it.source}`, sass);
      return index && it.line > lines[index - 1].line + 1 ? [lineRow({}, "⋮"), it.row] : [it.row];
    });
    return [
      h(
        ".row.file",
        { title: file },
        h("span", file.split("/").pop()),
        problem && h("span.dim", `: ${problem}`),
      ),
      ...rows,
    ];
  }
  function instructionRows(it, index) {
    it.row = sassRow(it, String(it.offset).slice(2));
    it.row.onclick = () => choose(it.tags[0], source);
    const isNewCallee = it.callee && it.callee !== instructions[index - 1]?.callee;
    return isNewCallee ? [h(".row.file", it.callee), it.row] : [it.row];
  }
  /** Marks the instructions with this tag, their line and its other instructions, and scrolls `panes` to them. */
  function show(tag, ...panes) {
    const tagged = (tag) => instructions.filter((it) => it.tags.includes(tag));
    const own = [tag, tag.replace(/^\w+/, "line").replace("(no line)", "")]
      .map(tagged)
      .find((it) => it.length);
    if (!own) return false;
    const worst = best(own, tag.startsWith("line") ? heat : (it) => it.loss ?? 0);
    const line = lineOf.get(worst.source || null);
    for (const row of element.querySelectorAll(".linked")) row.classList.remove("linked", "chosen");
    for (const { row } of line ? [line, ...tagged(`line ${line.source}`)] : []) row.classList.add("linked");
    for (const { row } of own) row.classList.add("linked", "chosen");
    for (const pane of panes) pane.reveal(pane === sass ? worst.row : line?.row);
    return true;
  }
  function choose(tag, other) {
    address.note({ at: tag });
    show(tag, other);
  }
  function follow() {
    const hottest = lines.length ? `line ${best(lines, heat).source}` : best(instructions, heat).tags[0];
    if (!show(address.get("at") ?? hottest, source, sass)) show(hottest, source, sass);
  }
  requestAnimationFrame(follow);

  const element = h(".listing", lines.length > 0 && source.element, sass.element);
  const hints = [
    measures.map((it) => it.name).join(", then "),
    lines.length ? "choose a line or an instruction to see the other" : "source lines need nvcc -lineinfo",
    !tables.sass.length && "only the opcodes that the results name",
  ];
  const title = lines.length ? "Source and SASS" : "SASS";
  return Object.assign(part("listing", title, hints.filter(Boolean).join("; "), element), { follow });
}
