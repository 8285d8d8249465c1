// Tables whose rows are places in a kernel's code, and lead to them in its listing.

const offsetOf = ({ callee = "", offset }) => `${callee} ${offset}`.trim();

/** The rows have either an `offset` or a `source`. `tag` says which of a line's instructions they stand for. */
function placesGrid(view, id, tag, rows, columns, options) {
  const instruction = (offset, row) => h("span.source", h("span.dim", offset), h("code", row.opcode));
  const byOffset = "offset" in rows[0];
  const first = byOffset
    ? textColumn("Instruction", offsetOf, instruction, ".wide")
    : textColumn("Line", (row) => String(row.source), sourceLabel, ".wide");
  function row(item) {
    const at = byOffset ? `offset ${offsetOf(item)}` : `${tag} ${item.source}`;
    return { ...pressable(() => view.showCode(at)), isChosen: () => address.get("at") === at };
  }
  return grid(id, [first, ...columns], rows, { ...options, row });
}
