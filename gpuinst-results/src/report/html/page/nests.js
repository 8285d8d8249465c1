// The NVTX ranges and the stacks, as trees. There may be millions of paths, so a nest is an index into arrays, and
// comes after its parent.

const ROOT = 0;

function nestsOf([names, parents, nameIndices]) {
  const [parent, nameIndex] = [parents, nameIndices].map((list) => {
    const all = new Int32Array(list.length + 1);
    all.set(list, 1);
    return all;
  });
  const name = (nest) => names[nameIndex[nest]];
  /** The outermost first. */
  function path(nest) {
    const found = [];
    for (; nest !== ROOT; nest = parent[nest]) found.push(name(nest));
    return found.reverse();
  }
  return { names, parent, nameIndex, name, path, length: parent.length };
}

// The launches that are in no range get a nest of their own.
const NO_RANGE = DATA.nests[1].push(ROOT);
DATA.nests[2].push(DATA.nests[0].push("(in no range)") - 1);
const [RANGES, STACKS] = [DATA.nests, DATA.stacks].map(nestsOf);

const rangePath = (nest) => RANGES.path(nest).join(" > ");

/** The nest with this path, or else the root. */
function findRange(path) {
  let found = ROOT;
  for (const index of path.map((name) => RANGES.names.indexOf(name))) {
    found = RANGES.parent.findIndex(
      (parent, nest) => nest && parent === found && RANGES.nameIndex[nest] === index,
    );
    if (found < 0) return ROOT;
  }
  return found;
}

/** For each nest, whether it is within one for which `holds`, or is one. */
function within(holds) {
  const marks = new Uint8Array(RANGES.length);
  for (let nest = ROOT; nest < marks.length; nest++) marks[nest] = marks[RANGES.parent[nest]] || holds(nest);
  return marks;
}
