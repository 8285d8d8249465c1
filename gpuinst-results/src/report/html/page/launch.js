// One launch: finding it, and telling what it was and where it came from.

/** Of the first rank, or one that a finding of another rank names. `fits` is asked about its kernel. */
function findLaunch(run, number, fits) {
  for (let index = -1; (index = run.numbers.indexOf(number, index + 1)) >= 0;) {
    if (fits(run.kindAt(index).kernel)) return run.launchAt(index);
  }
  const [, kind, nest] = run.named.find((it) => it[0] === number && fits(run.kinds[it[1]].kernel)) ?? [];
  return kind >= 0
    ? { run, number, kind: run.kinds[kind], nest: nest || NO_RANGE, work: run.kinds[kind].work }
    : null;
}

/** The first rank's largest launch of `kernel` in `scope`. */
function largestLaunch(run, kernel, scope) {
  let largest = -1;
  for (let index = 0; index < run.order.length; index++) {
    if (run.kindAt(index).kernel !== kernel || !scope.has[run.nestAt(index)]) continue;
    if (largest < 0 || run.workAt(index) > run.workAt(largest)) largest = index;
  }
  return largest < 0 ? null : run.launchAt(largest);
}

/** A launch's ranges, line and stack. What its own run lacks is taken from the same launch in another run. */
function callerOf({ runs }, launch) {
  const { kernel } = launch.kind;
  const others = runs.filter((run) => run !== launch.run && !run.has_own_numbers && !launch.run.has_own_numbers);
  const same = [launch, ...others.map((run) => findLaunch(run, launch.number, (it) => it === kernel))];
  const first = (of) => same.filter(Boolean).map(of).find(Boolean) ?? ROOT;
  return {
    nest: first((it) => it.run.hasRanges && it.nest) || NO_RANGE,
    line: STACKS.path(first((it) => it.kind.line))[0],
    stack: STACKS.path(first((it) => it.kind.stack)).reverse(),
  };
}

const launchName = ({ kind, number }) =>
  `${kind.kernel.is_transfer ? "transfer" : "launch"} ${exact(number)}`;

/** Its shape, and its work or its time. */
function launchFacts({ run, index, kind, work }) {
  const facts = [kind.kernel.is_transfer ? size(kind.work) : `grid ${kind.grid}, block ${kind.block}`];
  if (run.isTimed && index >= 0) {
    facts.push(
      `${duration(work)} from ${duration(run.starts[index])}`,
      `stream ${kind.stream} of GPU ${kind.device}`,
    );
  } else if (run.hasWork && !run.isTimed) facts.push(`${exact(work)} ${run.measure}`);
  return facts.join(" · ");
}

/** What a chart's `pick` gives for a launch. */
function pickedLaunch(view, launch, among = "") {
  const { kind, nest } = launch;
  const tip = [
    kernelName(kind.kernel),
    h("div", launchName(launch) + among),
    h("div", launchFacts(launch)),
    nest !== NO_RANGE && h(".dim", rangePath(nest)),
    kind.line !== ROOT && h(".dim", STACKS.name(kind.line)),
  ];
  return { tip, open: () => view.open(kind.kernel, launch) };
}

/** The ranges, which lead to their launches, and then the line and the first `frames` of the stack. */
function callerLines(view, { nest, line, stack }, frames) {
  const list = h(".frames");
  return [
    nest !== NO_RANGE &&
      h(
        ".ranges",
        "in ",
        link(() => view.narrow(nest), rangePath(nest)),
      ),
    line && line !== stack[0] && h(".line", "from ", h("code", line)),
    stack.length > 0 && [list, paged(list, stack, frames, (frame) => h("code", frame))],
  ];
}

/** The chosen launch of the kernel, or else its largest, from a run with stacks if there is one. */
function launchPart(view) {
  const { program, kernel, scope } = view;
  const largest = () => program.runs.map((run) => largestLaunch(run, kernel, scope)).filter(Boolean);
  const callers = (view.launch ? [view.launch] : largest()).map((it) => [it, callerOf(program, it)]);
  if (!callers.length) return null;
  const [launch, caller] = best(callers, ([, { stack, line }]) => (stack.length ? 2 : line ? 1 : 0));
  const which = view.launch
    ? "Chosen"
    : launch.run.isTimed
      ? "Longest"
      : launch.run.hasWork
        ? "Largest"
        : "First";
  const hint = `under ${launch.run.tool}: ${launchFacts(launch)}`;
  return part("caller", `${which}: ${launchName(launch)}`, hint, callerLines(view, caller, 6));
}
