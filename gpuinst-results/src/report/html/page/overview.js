// The sums over the launches: for the program, its ranges and its kernels.

const noWork = () => ({ launches: 0, work: 0, units: [] });

function addKind(sums, { launches, work, units }) {
  sums.launches += launches;
  sums.work += launches * work;
  units.forEach((count, unit) => (sums.units[unit] = (sums.units[unit] ?? 0) + launches * count));
  return sums;
}

function tiles(program, total, kernels, findings) {
  const tile = (value, label, classes = "") => h(".tile" + classes, value, h("span", label));
  const errors = findings.filter(isError).length;
  const isChecked = program.runs.some((run) => run.summary.some(isFindings));
  return h(
    ".tiles",
    { id: "totals" },
    program.hasWork && tile(amount("b", total.work), program.measure),
    tile(h("b", exact(total.launches)), total.launches === 1 ? "launch" : "launches"),
    tile(h("b", exact(kernels)), kernels === 1 ? "kernel" : "kernels"),
    isChecked && tile(h("b", exact(errors)), errors === 1 ? "error" : "errors", errors ? ".bad" : ""),
  );
}

function mix({ work, units }) {
  const entry = (count, unit) => {
    const swatch = h("i", { style: { background: unitColour(unit) } });
    return (
      count > 0 &&
      h("li", { title: exact(count) }, swatch, DATA.units[unit], " ", h("b", percent(count, work)))
    );
  };
  return units.length > 0 && h(".mix", bar(work, work, units), h("ul.legend", units.map(entry)));
}

/** The columns that rank sums of work. */
function workColumns(program, total, longest) {
  return [
    ["Launches", (it) => exact(it.launches), ".number"],
    program.hasWork && ["Work", (it) => (it.isUnmeasured ? "–" : amount("span", it.work)), ".number"],
    ["Share", (it) => !it.isUnmeasured && percent(it.work, total), ".number.dim"],
    [program.hasUnits ? "By unit" : "", (it) => bar(it.work, longest, it.units), ".bars"],
  ].filter(Boolean);
}

/** The sums of each kernel over `kinds`, the busiest first. */
function rankKernels(program, kinds) {
  const sums = program.kernels.map((kernel, index) => ({ ...noWork(), index, name: kernel.name }));
  for (const kind of kinds) addKind(sums[kind.kernel], kind);
  if (kinds.length === program.kinds.length) {
    // Only another tool has seen these.
    for (const it of sums.filter((it) => !it.launches)) {
      Object.assign(it, { launches: program.kernels[it.index].parts[0].launches, isUnmeasured: true });
    }
  }
  return sums.filter((it) => it.launches).sort((a, b) => b.work - a.work);
}

function kernelsCard(program, ranked, view) {
  const list = h("div");
  const columns = [["Kernel", (it) => kernelName(it.name), ".wide"]];
  columns.push(
    ...workColumns(
      program,
      sum(ranked, (it) => it.work),
      ranked[0].work,
    ),
  );
  const row = (it) => ({
    ...pressable(() => view.openKernel(it.index)),
    className: it.index === view.kernel ? "chosen" : "",
    kernel: it.index,
  });
  function show(text) {
    const found = ranked.filter((it) => it.name.toLowerCase().includes(text.toLowerCase()));
    fill(list, grid(columns, found, 10, row));
  }
  show("");
  const search = h("input", {
    type: "search",
    placeholder: "Find a kernel",
    oninput: () => show(search.value),
  });
  const made = card("kernels", "Kernels", `ranked by ${program.measure}`, list);
  if (ranked.length > 12) made.firstChild.append(search);
  return made;
}

/** The ranges as a tree, in which each includes those that are nested in it. `null` names no range. */
function rangeTree(program) {
  const node = (name, parent) => ({
    ...noWork(),
    name,
    parent,
    depth: (parent?.depth ?? -2) + 1,
    children: new Map(),
  });
  const root = node();
  const descend = (parent, name) =>
    parent.children.get(name) ?? parent.children.set(name, node(name, parent)).get(name);
  const leaves = program.ranges.map((names) => (names.length ? names : [null]).reduce(descend, root));
  for (const kind of program.kinds) {
    kind.node = leaves[kind.range];
    for (let at = kind.node; at; at = at.parent) addKind(at, kind);
  }
  return root;
}

const rangeName = (node) => node.name ?? "(in no range)";
const rangePath = (node) => (node.depth > 0 ? `${rangePath(node.parent)} > ` : "") + rangeName(node);
const isWithin = (node, outer) =>
  node === outer || (node.depth > outer.depth && isWithin(node.parent, outer));

function rangesCard(program, root, view) {
  const below = (node) => [...node.children.values()].sort((a, b) => b.work - a.work);
  const listed = (node) => below(node).flatMap((child) => [child, ...(child.isOpen ? listed(child) : [])]);
  // A range that holds all the work says nothing until it is opened.
  for (let node = below(root)[0]; node && node.work > 0.9 * root.work; node = below(node)[0])
    node.isOpen = true;

  const list = h("div");
  function name(node) {
    function onclick(event) {
      event.stopPropagation();
      node.isOpen = !node.isOpen;
      show(list.querySelectorAll("tbody tr").length + (node.isOpen ? Math.min(node.children.size, 200) : 0));
    }
    const toggle = node.children.size
      ? h(
          "button.toggle",
          { onclick, ariaExpanded: Boolean(node.isOpen), ariaLabel: "Nested ranges" },
          node.isOpen ? "▾" : "▸",
        )
      : h("span.toggle");
    const style = { "padding-left": `${node.depth * 16}px` };
    return h("span.name", { style, title: rangePath(node) }, toggle, rangeName(node));
  }
  const columns = [["Range", name, ".wide"], ...workColumns(program, root.work, below(root)[0].work)];
  const row = (node) => ({
    ...pressable(() => view.chooseRange(node === view.range ? root : node)),
    className: node === view.range ? "chosen" : "",
    range: node,
  });
  const show = (rows) => fill(list, grid(columns, listed(root), Math.max(8, rows), row));
  show(0);
  return card("ranges", "NVTX ranges", "choose one to see only its launches", list);
}
