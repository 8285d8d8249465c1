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

/** Columns. `of` gives what an item is sorted by, and `show` its cell from that value and the item. */
const textColumn = (heading, of, show = String, classes = "") => ({ heading, of, show, classes });
function numberColumn(heading, of, show = (number) => amount("span", number), classes = "") {
  const cell = (number, item) => (Number.isFinite(number) ? show(number, item) : "–");
  return { heading, of, show: cell, classes: ".number" + classes, isNumber: true };
}
const ratioColumn = (heading, of) => numberColumn(heading, of, (ratio) => ratio.toFixed(2));
const shareColumn = (of, whole) => numberColumn("Share", of, (share) => percent(share, whole), ".dim");
const barColumn = (heading, show, classes = ".bars") => ({ heading, show: (_, item) => show(item), classes });

const COLLATOR = new Intl.Collator("en", { numeric: true });

function comparer({ of, isNumber }, isFalling) {
  const number = (item) => (Number.isFinite(of(item)) ? of(item) : -1);
  const rising = isNumber ? (a, b) => number(a) - number(b) : (a, b) => COLLATOR.compare(of(a), of(b));
  return isFalling ? (a, b) => rising(b, a) : rising;
}

/**
 * A table that its headings sort, which the URL keeps under `id`. `items` is a list, or a function that makes one
 * from a way to sort. At first they fall by the column `rankedBy`, or else keep their order. `row` gives the
 * properties of an item's row. The table's `refresh` takes the items anew.
 */
function grid(id, someColumns, items, { first = 8, rankedBy, row = () => ({}) } = {}) {
  const [columns, body, foot, key] = [someColumns.filter(Boolean), h("tbody"), h("div"), `sort.${id}`];
  // A column's heading, after a sign for the direction.
  const sorting = (text) => {
    const column = columns.find((it) => it.of && it.heading === text?.slice(1));
    return column && { column, isFalling: text[0] === "-" };
  };
  const current = () => sorting(address.get(key)) ?? sorting(rankedBy && `-${rankedBy}`) ?? {};
  function head(column) {
    function onclick() {
      const isFalling = current().column === column ? !current().isFalling : column.isNumber;
      address.note({ [key]: (isFalling ? "-" : "_") + column.heading });
      refresh();
    }
    return h("th" + column.classes, column.of ? h("button", { onclick }, column.heading) : column.heading);
  }
  const heads = columns.map(head);
  function refresh(more = 0) {
    const { column, isFalling } = current();
    const sorted = (list) => (column ? [...list].sort(comparer(column, isFalling)) : list);
    const direction = isFalling ? "descending" : "ascending";
    heads.forEach((head, index) => (head.ariaSort = columns[index] === column ? direction : null));
    const cells = (item) => columns.map(({ of, show, classes }) => h("td" + classes, show(of?.(item), item)));
    const [list, count] = [Array.isArray(items) ? sorted(items) : items(sorted), body.rows.length + more];
    const render = (item) => markChosen(h("tr", row(item), cells(item)));
    fill(foot, paged(fill(body), list, Math.max(first, count), render), !list.length && h("p.hint", "None"));
  }
  refresh();
  return h("div", { refresh }, h(".scroll", h("table", h("thead", h("tr", heads)), body)), foot);
}

/** A row that can be chosen has a function `isChosen`. */
function markChosen(row) {
  row.classList.toggle("chosen", Boolean(row.isChosen?.()));
  return row;
}

/** A card with a `grid`, and a field that finds the items in whose `textOf` each typed word is. */
function searchCard(id, title, hint, textOf, columns, items, options) {
  const key = `find.${id}`;
  function found(sorted) {
    const words = (address.get(key) ?? "").toLowerCase().split(/\s+/).filter(Boolean);
    const fits = (text) => words.every((word) => text.includes(word));
    return sorted(words.length ? items.filter((item) => fits(textOf(item).toLowerCase())) : items);
  }
  function oninput() {
    address.note({ [key]: field.value || null });
    table.refresh();
  }
  const table = grid(id, columns, found, options);
  const field = h("input", { type: "search", placeholder: "Find", value: address.get(key) ?? "", oninput });
  field.ariaLabel = `Find in ${title}`;
  const made = card(id, title, hint, table);
  made.firstChild.append(field);
  return made;
}

/** Any tool's table. Rows that can be summed are ranked by their first value. */
function anyTable(tool, table) {
  const rows = records(table);
  const number = (name) => numberColumn(name, (row) => row[name], exact);
  function key(name) {
    if (rows.every((row) => typeof row[name] === "number")) return number(name);
    return textColumn(name, (row) => String(row[name]), name === "source" ? sourceLabel : String);
  }
  const columns = [
    ...table.keys.filter((name) => rows.some((row) => row[name] !== "")).map(key),
    ...table.values.map(number),
    ...(table.ratios ?? []).map(({ name, over, under }) =>
      ratioColumn(name, (row) => row[over] / row[under]),
    ),
  ];
  return grid(`${tool}.${table.name}`, columns, rows, { rankedBy: table.kind ? null : table.values[0] });
}
