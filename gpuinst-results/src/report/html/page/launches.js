// The launches in their order, as bars of their work. It stays quick however many they are.

function launchesCard(run, view) {
  const [TOP, BOTTOM, shown] = [8, 30, []];
  for (let index = 0; index < run.order.length; index++)
    if (view.scope.has[run.nestAt(index)]) shown.push(index);
  const kindAt = (index) => run.kindAt(shown[index]);
  let [columns, step] = [[], 1];

  /** Where a column stands for several launches, it shows the largest. */
  function gather(count, from, to) {
    return Array.from({ length: count }, (_, column) => {
      const [start, end] = [column, column + 1].map(
        (edge) => from + Math.floor((edge * (to - from)) / count),
      );
      let [largest, isMarked] = [start, false];
      for (let index = start; index < end; index++) {
        if (kindAt(index).work > kindAt(largest).work) largest = index;
        isMarked ||= kindAt(index).kernel === view.kernel;
      }
      return { start, end, largest, isMarked };
    });
  }

  function draw(context, room, height, colour, from, to) {
    columns = gather(Math.min(to - from, room), from, to);
    step = room / columns.length;
    const [base, top] = [height - BOTTOM, most(columns, (column) => kindAt(column.largest).work) || 1];
    const scale = (base - TOP) / top;
    const [palette, plain, ink] = [DATA.units.map(colour), colour("accent"), colour("text")];
    context.textAlign = "right";
    for (const level of top > 1 ? [0, top / 2, top] : [0, top]) {
      context.fillStyle = colour("line");
      context.fillRect(0, Math.round(base - level * scale), room, 1);
      context.fillStyle = colour("dim");
      context.fillText(brief(level), -6, base - level * scale + 4);
    }
    const thickness = Math.min(48, step > 4 ? step * 0.8 : step);
    columns.forEach(({ largest, isMarked }, column) => {
      const [{ work, units }, x] = [kindAt(largest), (column + 0.5) * step - thickness / 2];
      let y = base;
      (units.length ? units : [work]).forEach((count, unit) => {
        context.fillStyle = units.length ? palette[unit] : plain;
        context.fillRect(x, y, thickness, -count * scale);
        y -= count * scale;
      });
      context.fillStyle = ink;
      if (isMarked) context.fillRect(x, base + 4, thickness, 3);
    });
    context.fillStyle = colour("dim");
    context.textAlign = "center";
    for (let column = 0; (column + 0.5) * step < room - 24; column += Math.ceil(90 / step)) {
      context.fillText(exact(run.numbers[shown[columns[column].start]]), (column + 0.5) * step, height - 8);
    }
  }

  function pick(x) {
    if (!columns.length) return null;
    const { start, end, largest } = columns[Math.min(columns.length - 1, Math.floor(x / step))];
    const among = end - start > 1 ? `, the largest of ${exact(end - start)}` : "";
    return pickedLaunch(view, run.launchAt(shown[largest]), among);
  }

  const whose = run.processes > 1 ? "of the first rank " : "";
  const hint = `${whose}in order; the chosen kernel is underlined; drag to zoom`;
  const axis = { height: 150, left: 52, length: shown.length, least: 1 };
  return shown.length > 0 && chartCard({ id: "launches", title: "Launches", hint, ...axis, draw, pick });
}
