// The tables that tools report, and the source lines that they name.

/** The rows of `table`, each by the names of its columns. */
function records(table) {
  const columns = [...table.keys, ...table.values];
  return table.rows.map((row) => Object.fromEntries(columns.map((name, index) => [name, row[index]])));
}

/** Splits `file:line`, and adds the line's text if the page has it. */
function place(source) {
  const [, file, line] = /^(.*):(\d+)$/s.exec(source) ?? [];
  if (!Object.hasOwn(DATA.sources, file)) return null;
  return {
    file,
    line: Number(line),
    label: `${file.split("/").pop()}:${line}`,
    text: DATA.sources[file].lines[line],
  };
}

function sourceLabel(source) {
  const at = place(source);
  if (!at) return source;
  const title = [source, DATA.sources[at.file].problem].filter(Boolean).join(": ");
  return h("span.source", h("span.dim", { title }, at.label), at.text && h("code", at.text.trim()));
}

/** A table of `items`. A column is its heading, the cell of an item, and the classes of both. */
function grid(columns, items, first = 8, properties = () => ({})) {
  const body = h("tbody");
  const cell =
    (item) =>
    ([, of, classes = ""]) =>
      h("td" + classes, of(item));
  const more = paged(body, items, first, (item) => h("tr", properties(item), columns.map(cell(item))));
  const heads = columns.map(([name, , classes = ""]) => h("th" + classes, name));
  return [h(".scroll", h("table", h("thead", h("tr", heads)), body)), more];
}

/** Any tool's table. Rows that can be summed are ranked by their first value. */
function anyTable(table) {
  const [rows, first] = [records(table), table.values[0]];
  if (!table.kind) rows.sort((a, b) => b[first] - a[first]);
  const key = (name) => {
    if (rows.every((row) => typeof row[name] === "number"))
      return [name, (row) => exact(row[name]), ".number"];
    return [name, (row) => (name === "source" ? sourceLabel(String(row[name])) : String(row[name]))];
  };
  const ratio = ({ name, over, under }) => [
    name,
    (row) => row[under] > 0 && (row[over] / row[under]).toFixed(2),
    ".number",
  ];
  const columns = [
    ...table.keys.filter((name) => rows.some((row) => row[name] !== "")).map(key),
    ...table.values.map((name) => [name, (row) => exact(row[name]), ".number"]),
    ...(table.ratios ?? []).map(ratio),
  ];
  return grid(columns, rows);
}
