// The runs on the page, and what became of their launches.

/** Lines about whatever the page's sums leave out. */
function gapsOf(program) {
  const kinds = { skipped: "skipped", lost: "without a result", partial: "counted in part" };
  return program.runs.flatMap(({ header, account, left_out, problem }) => {
    const lines = Object.entries(kinds).flatMap(([key, what]) =>
      (account?.[key] ?? []).map(({ launches, reason, kernel }) => [
        `${plural(launches, "launch", "launches")} ${what}: ${reason} `,
        kernel && kernelName(program.kernelNamed(kernel)),
      ]),
    );
    if (left_out) lines.push(`${plural(left_out, "launch", "launches")} left out: in no range that matches`);
    if (problem) lines.push(problem);
    return lines.map((line) => [h("b", header.tool), " ", line]);
  });
}

function notices(program) {
  const gaps = DATA.gaps.map((gap) => `${gap[0].toUpperCase()}${gap.slice(1)}.`);
  const [lines, list] = [[...gaps, ...gapsOf(program)], h("ul")];
  return (
    lines.length > 0 &&
    h(
      ".notice",
      { id: "notices" },
      list,
      paged(list, lines, 3, (line) => h("li", line)),
    )
  );
}

function runsCard(program) {
  const count = (heading, key) => numberColumn(heading, (run) => run.account?.[key], exact);
  const columns = [
    textColumn("Tool", (run) => run.tool),
    textColumn("Process", (run) => run.name),
    textColumn("Engine", (run) => run.header.engine),
    textColumn("gpuinst", (run) => run.header.gpuinst),
    count("Launches seen", "seen"),
    count("Instrumented", "instrumented"),
  ];
  const summaries = program.runs.map(({ summary, tool }) =>
    summary
      .filter((table) => !isFindings(table))
      .map((table) => part("", table.name, tool, anyTable(tool, table))),
  );
  return card("runs", "Runs", "", grid("runs", columns, program.runs, { first: 20 }), summaries);
}
