// What the checking tools found.

const isFindings = (table) =>
  table.name === "findings" && ["severity", "kind", "details"].every((key) => table.keys.includes(key));

const isError = (finding) => finding.severity === "error";

/** The errors come first. It takes a program that is loaded or not. */
function findingsOf({ runs }) {
  const ofRun = (run) =>
    run.summary
      .filter(isFindings)
      .flatMap(records)
      .map((it) => ({ ...it, run }));
  return runs.flatMap(ofRun).sort((a, b) => isError(b) - isError(a));
}

/** Each with its `first` launch and that one's `caller`. A launch that died is stored only by other runs. */
function tracedFindings(program) {
  const others = program.runs.filter((run) => !run.has_own_numbers);
  return findingsOf(program).map((finding) => {
    const find = (run) => findLaunch(run, finding.launch, ({ name }) => name === finding.kernel);
    const first = find(finding.run) ?? others.map(find).find(Boolean);
    return { ...finding, first, caller: first && callerOf(program, first) };
  });
}

/** Results name only the first launch that had a finding, so that one places it. */
const findingsIn = (scope, findings) =>
  findings.filter(({ caller }) => scope.isWhole || scope.has[caller?.nest]);

/** A finding's place, as the listing knows it. */
function tagOf(source) {
  const [, offset, callee] = /^offset (\S+)(?: of (.*))?$/s.exec(source) ?? [];
  return offset ? `offset ${offsetOf({ callee, offset })}` : `line ${source}`;
}

function findingsCard(view, findings) {
  function finding({
    severity,
    kind,
    kernel: name,
    place: source,
    launch,
    details,
    times,
    run,
    first,
    caller,
  }) {
    const kernel = first?.kind.kernel ?? (name && view.program.kernelNamed(String(name)));
    const open = () => view.open(kernel, first, source && tagOf(source));
    const leading = (can, content) => (can ? link(open, content) : content);
    const when = typeof launch === "number" && [
      "first in ",
      leading(first, `launch ${exact(launch)}`),
      " · ",
    ];
    return h(
      "li",
      h(
        ".title",
        h(severity === "error" ? "span.badge.bad" : "span.badge.warn", severity),
        h("b", kind),
        kernel && leading(kernel.index >= 0, kernelName(kernel)),
        h("span.dim.end", `${run.tool} · `, when, plural(times ?? 1, "time")),
      ),
      source && h("div", sourceLabel(String(source))),
      h(".dim", details),
      caller && callerLines(view, caller, 2),
    );
  }
  const [shown, list] = [findingsIn(view.scope, findings), h("ul.findings")];
  const hidden = findings.length - shown.length;
  const hint = hidden > 0 && [
    `${plural(hidden, "other was", "others were")} first seen elsewhere, and may occur here too `,
    link(() => view.narrow(ROOT), "Show all"),
  ];
  return findings.length > 0 && card("findings", "Findings", hint, list, paged(list, shown, 4, finding));
}
