// Puts the page together, and draws what its URL chooses.

/** An element whose `keep(inputs, make)` makes its content anew if one of the inputs has changed. */
function slot() {
  let last = null;
  function keep(inputs, make) {
    if (!last?.every((input, index) => input === inputs[index])) fill(element, make());
    last = inputs;
  }
  const element = h(".slot", { keep });
  return element;
}

/** Scrolls until the top of `element` is in the upper half of the window, or all of it is in sight. */
function bringIntoSight(element) {
  const { top, bottom } = element.getBoundingClientRect();
  if (top < 0) scrollBy(0, top - 12);
  else scrollBy(0, Math.max(0, Math.min(top - 0.4 * innerHeight, bottom - innerHeight + 12)));
}

/** What is chosen of a program, and the ways to change that. Its `read` takes it from the URL. */
function viewOf(program) {
  const view = {
    program,
    read() {
      const [range, operator] = [findRange(address.all("range")), RANGES.names.indexOf(address.get("op"))];
      const known = [view.scope, program.whole].find((it) => it?.range === range && it.operator === operator);
      view.scope = known ?? scopeOf(program, range, operator);
      const { ranked } = view.scope;
      view.kernel = ranked.find((kernel) => kernel.short === address.get("kernel")) ?? ranked[0];
      const run = program.runs.find((run) => run.tool === address.get("tool"));
      view.launch =
        run && findLaunch(run, parseInt(address.get("launch")), (kernel) => kernel === view.kernel);
    },
    narrow(range, operator = -1) {
      const dropped = { tool: null, launch: null, at: null, "zoom.launches": null };
      address.go({ range: RANGES.path(range), op: RANGES.names[operator], ...dropped });
    },
    /** The launch and the place in the code are optional. What is outside the chosen range ends that choice. */
    open(kernel, launch, at) {
      const isOutside = !view.scope.runOf(kernel) || (launch?.run.hasRanges && !view.scope.has[launch.nest]);
      const widened = isOutside && { range: null, op: null, "zoom.launches": null };
      address.go({
        ...widened,
        kernel: kernel.short,
        tool: launch?.run.tool,
        launch: launch?.number,
        at: at || null,
      });
      const card = document.getElementById("kernel");
      document.getElementById("listing")?.follow();
      if (launch) card.focus({ preventScroll: true });
      bringIntoSight(card);
    },
    showCode(at) {
      address.go({ at });
      const listing = document.getElementById("listing");
      if (!listing) return;
      listing.follow();
      bringIntoSight(listing);
      listing.querySelector(".pane:last-child").focus({ preventScroll: true });
    },
  };
  return view;
}

/** What does not change with the URL. */
function prepare(stored) {
  const program = loadProgram(stored);
  const ranged = program.runs.find((run) => run.hasRanges);
  const timed = program.runs.find((run) => run.isTimed && run.starts.length);
  const isChecked = program.runs.some((run) => run.summary.some(isFindings));
  return {
    view: viewOf(program),
    tree: ranged && rangeTree(ranged),
    timed,
    isChecked,
    findings: tracedFindings(program),
  };
}

/** Fills `main`, and gives a way to bring it up to date. What a step does not change stays, with its focus. */
function showProgram(main, { view, tree, timed, isChecked, findings }) {
  const [summary, found, streams, launches, operators, ranges, kernels, detail] = Array.from(
    { length: 8 },
    slot,
  );
  const roofline = slot();
  const ranked = [h(".pair", operators, ranges), kernels, detail];
  const cards = timed ? [roofline, streams, ...ranked, launches] : [launches, ...ranked];
  cards[findings.some(isError) ? "unshift" : "push"](found);
  fill(main, notices(view.program), summary, cards, runsCard(view.program));
  return () => {
    view.read();
    const { scope, kernel, launch } = view;
    const errors = isChecked ? findingsIn(scope, findings).filter(isError).length : null;
    summary.keep([scope], () => summaryCard(view, errors));
    found.keep([scope], () => findingsCard(view, findings));
    roofline.keep([], () => timed && rooflineCard(timed, view));
    streams.keep([], () => timed && streamsCard(timed, view));
    launches.keep([scope], () => scope.counted && launchesCard(scope.counted, view));
    operators.keep([scope.range], () => tree && operatorsCard(tree, view));
    ranges.keep([], () => tree?.isNested && rangesCard(tree, view));
    kernels.keep([scope], () => kernel && kernelsCard(view));
    detail.keep([scope, kernel, launch?.run, launch?.number], () => kernel && kernelCard(view));
    main.querySelectorAll("tr[tabindex]").forEach(markChosen);
    for (const chart of [streams, launches]) chart.firstChild?.paint();
  };
}

function start() {
  const [main, heading, tools, prepared] = [h("main"), h("h1"), h(".tools"), []];
  const command = (program) => program.runs[0].header.command.join(" ");
  const errors = DATA.programs.map((program) => findingsOf(program).filter(isError).length);
  const options = DATA.programs.map((program, index) =>
    h(
      "option",
      errors[index] > 0 && `${plural(errors[index], "error")}: `,
      `${command(program)} (${program.runs[0].name})`,
    ),
  );
  const onchange = () => address.go({ program: choice.selectedIndex }, true);
  const choice = h("select", { ariaLabel: "Program", onchange }, options);
  document.body.append(
    h("header.top", h("span.brand", "gpuinst"), heading, tools, options.length > 1 && choice),
    main,
  );
  if (!options.length) return fill(main, notices({ runs: [] }));

  function chosen() {
    const index = parseInt(address.get("program"));
    return index in options ? index : Math.max(0, errors.findIndex(Boolean));
  }
  address.onload = () => {
    const index = (choice.selectedIndex = chosen());
    const program = DATA.programs[index];
    heading.textContent = heading.title = command(program);
    document.title = `${command(program)} – gpuinst`;
    fill(
      tools,
      program.runs.map((run) => h("span.badge", run.header.tool)),
    );
    const update = showProgram(main, (prepared[index] ??= prepare(program)));
    address.onstep = () => (chosen() === index ? update() : address.onload());
    update();
  };
  address.onload();
}

start();
