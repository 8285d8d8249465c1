// What `mem_profile` found: coalescing and bank conflicts.

const requestsColumn = () => numberColumn("Requests", (row) => row.requests);

function coalescingPart(view, table) {
  const waste = (row) => row.fetched_bytes - row.used_bytes;
  const rows = records(table).sort((a, b) => waste(b) - waste(a) || b.requests - a.requests);
  const meter = ({ used_bytes: used, fetched_bytes: fetched }) =>
    h(
      ".meter" + (used < 0.5 * fetched ? ".bad" : used < 0.9 * fetched ? ".warn" : ".good"),
      bar(used, fetched),
    );
  const columns = [
    requestsColumn(),
    ratioColumn("Sectors each", (row) => row.sectors / row.requests),
    numberColumn(
      "Bytes used",
      (row) => row.used_bytes / row.fetched_bytes,
      (share) => percent(share, 1),
    ),
    barColumn("", meter, ".meters"),
  ];
  const hint = "global memory, with the most bytes fetched in vain first";
  return part(
    "coalescing",
    "Coalescing",
    hint,
    placesGrid(view, "coalescing", "global", rows, columns, { first: 6 }),
  );
}

function conflictsPart(view, table) {
  const rows = records(table).sort((a, b) => b.conflicts - a.conflicts || b.requests - a.requests);
  const columns = [
    requestsColumn(),
    numberColumn("Conflicts", (row) => row.conflicts),
    ratioColumn("For each", (row) => row.conflicts / row.requests),
    barColumn("", (row) => h(".meter.warn", bar(row.conflicts, rows[0].conflicts)), ".meters"),
  ];
  const options = { first: 4, rankedBy: "Conflicts" };
  return part(
    "conflicts",
    "Bank conflicts",
    "shared memory",
    placesGrid(view, "conflicts", "shared", rows, columns, options),
  );
}
