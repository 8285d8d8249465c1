// A run's work by NVTX range: as a tree, and by name alone, which gives PyTorch's operators.

/** The sums for each nest with those within it, and the nests right below each in which the run has launches. */
function rangeTree(run) {
  const [sums, own] = [sumsTable(run, RANGES.length), new Float64Array(RANGES.length)];
  eachLaunch(run, (kind, nest, launches, work) => {
    sums.add(nest, kind, launches, work);
    own[nest] += work;
  });
  const [firstChild, nextSibling] = [0, 1].map(() => new Int32Array(RANGES.length));
  for (let nest = NO_RANGE; nest > ROOT; nest--) {
    if (!sums.count(nest)) continue;
    const parent = RANGES.parent[nest];
    sums.addRow(parent, sums, nest);
    nextSibling[nest] = firstChild[parent];
    firstChild[parent] = nest;
  }
  function below(nest) {
    const children = [];
    for (let child = firstChild[nest]; child; child = nextSibling[child]) children.push(child);
    return children;
  }
  const busiest = (nest) => best(below(nest), sums.work);
  // A range that holds all the work says nothing until it is opened.
  const [open, holdsAll] = [new Set(), (nest) => nest && sums.work(nest) > 0.9 * sums.work(ROOT)];
  for (let nest = busiest(ROOT); holdsAll(nest); nest = busiest(nest)) open.add(nest);
  const hasChildren = (nest) => firstChild[nest] > 0;
  return { run, sums, own, below, busiest, open, hasChildren, isNested: below(ROOT).some(hasChildren) };
}

function rangesCard(tree, view) {
  const { run, sums, open } = tree;
  function listed(sorted, parent = ROOT, nests = []) {
    for (const nest of sorted(tree.below(parent))) {
      nests.push(nest);
      if (open.has(nest)) listed(sorted, nest, nests);
    }
    return nests;
  }
  function toggle(nest) {
    function onclick(event) {
      event.stopPropagation();
      if (!open.delete(nest)) open.add(nest);
      table.refresh(open.has(nest) ? Math.min(tree.below(nest).length, 200) : 0);
      [...table.querySelectorAll("button.toggle")].find((it) => it.nest === nest).focus();
    }
    const properties = { onclick, nest, ariaExpanded: open.has(nest), ariaLabel: "Nested ranges" };
    return h("button.toggle", properties, open.has(nest) ? "▾" : "▸");
  }
  function name(text, nest) {
    const style = { "padding-left": `${Math.min(8, RANGES.path(nest).length - 1) * 12}px` };
    const start = tree.hasChildren(nest) ? toggle(nest) : h("span.toggle");
    return h(".branch", { style }, start, h("span.name", { title: rangePath(nest) }, text));
  }
  const columns = [
    textColumn("Range", RANGES.name, name, ".wide"),
    numberColumn("Launches", sums.launches, exact),
    ...workColumns(run, sums, (nest) => nest, sums.work(ROOT), sums.work(tree.busiest(ROOT))),
  ];
  const isChosen = (nest) => nest === view.scope.range;
  const row = (nest) => ({
    ...pressable(() => view.narrow(isChosen(nest) ? ROOT : nest)),
    isChosen: () => isChosen(nest),
  });
  for (let nest = view.scope.range; nest !== ROOT;) open.add((nest = RANGES.parent[nest]));
  const table = grid("ranges", columns, listed, { rankedBy: workHeading(run), row });
  return card("ranges", "NVTX ranges", "choose one to see only its launches", table);
}

/** The ranges within the chosen one, summed by their names. A launch counts once for each name that it is in. */
function operatorsCard(tree, view) {
  const [{ run }, { range }, { names, nameIndex, parent }] = [tree, view.scope, RANGES];
  const [sums, own] = [sumsTable(run, names.length), new Float64Array(names.length)];
  const [inRange, operators] = [within((nest) => nest === range), []];
  function isOutermost(nest) {
    let outer = parent[nest];
    while (outer !== ROOT && nameIndex[outer] !== nameIndex[nest]) outer = parent[outer];
    return outer === ROOT || !inRange[outer];
  }
  for (let nest = ROOT + 1; nest < RANGES.length; nest++) {
    if (!inRange[nest] || !tree.sums.count(nest)) continue;
    if (!sums.count(nameIndex[nest])) operators.push(nameIndex[nest]);
    if (isOutermost(nest)) sums.addRow(nameIndex[nest], tree.sums, nest);
    own[nameIndex[nest]] += tree.own[nest];
  }
  operators.sort((a, b) => sums.work(b) - sums.work(a));
  const nameOf = (operator) => names[operator];
  const columns = [
    textColumn("Name", nameOf, (name) => h("span.name", name), ".wide"),
    numberColumn("Launches", sums.launches, exact, tree.isNested && run.hasWork ? ".minor" : ""),
    tree.isNested &&
      numberColumn(
        "Own",
        (operator) => own[operator],
        (work) => workOf(run, work),
      ),
    ...workColumns(run, sums, (operator) => operator, tree.sums.work(range), most(operators, sums.work)),
  ];
  const isChosen = (operator) => operator === view.scope.operator;
  const row = (operator) => ({
    ...pressable(() => view.narrow(range, isChosen(operator) ? -1 : operator)),
    isChosen: () => isChosen(operator),
  });
  const hint = tree.isNested ? "ranges by name; Own leaves out nested ones" : "the NVTX ranges";
  const options = { rankedBy: tree.isNested ? "Own" : workHeading(run), row };
  return searchCard("operators", "Operators", hint, nameOf, columns, operators, options);
}
