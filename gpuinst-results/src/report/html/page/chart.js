// A canvas whose horizontal axis is zoomed and moved with the pointer, the keys or buttons.

const CHART_KEYS =
  "Drag, or press + and -, to zoom. The arrows move, 0 shows all, and Enter opens what is in the middle.";

/**
 * The axis starts `left` pixels in. It has the whole numbers from 0 to `length`, of which at least `least` are shown.
 * `draw(context, room, height, colourOf, from, to)` has its origin at the start of the axis. `pick(x, y)` gives what
 * is there: its `tip`, and a function `open`. For the keyboard there is no `y`. The card has `paint` and `zoom`.
 */
function chartCard({ id, title, hint, height, left, length, least, draw, pick }) {
  const canvas = h("canvas", {
    tabIndex: 0,
    ariaLabel: `${title}. ${CHART_KEYS}`,
    style: { height: `${height}px` },
  });
  const [tip, band, key] = [h(".tip", { hidden: true }), h(".band", { hidden: true }), `zoom.${id}`];
  const room = () => Math.max(1, canvas.clientWidth - left);
  let pressed = null;

  function fitted(start, end) {
    const span = Math.min(length, Math.max(least, Math.round(end - start)));
    const from = clamp(Math.round((start + end - span) / 2), 0, length - span);
    return [from, from + span];
  }
  function shown() {
    const [, from, to] = /^(\d{1,18})-(\d{1,18})$/.exec(address.get(key)) ?? [0, 0, length];
    return fitted(Number(from), Number(to));
  }
  const paint = painter(canvas, (context, _, height, colourOf) => {
    context.translate(left, 0);
    draw(context, room(), height, colourOf, ...shown());
  });
  function zoom(start, end, how = address.go) {
    const [from, to] = fitted(start, end);
    how({ [key]: to - from < length ? `${from}-${to}` : null });
    tip.hidden = true;
    paint();
  }
  /** `anchor` and `share` are parts of what is shown. */
  function scale(factor, anchor = 0.5) {
    const [from, to] = shown();
    const [at, span] = [from + anchor * (to - from), Math.max(least, factor * (to - from))];
    zoom(at - anchor * span, at + (1 - anchor) * span, address.note);
  }
  function move(share) {
    const [from, to] = shown();
    const step = Math.sign(share) * Math.ceil(Math.abs(share) * (to - from));
    zoom(from + step, to + step, address.note);
  }
  function point(x, y) {
    const found = pick(x, y);
    tip.hidden = !found;
    fill(tip, found?.tip);
    const start = x < room() / 2 ? left + x + 14 : left + x - 14 - tip.offsetWidth;
    tip.style.inset = `${(y ?? height) + 14}px auto auto ${clamp(start, 0, canvas.clientWidth - tip.offsetWidth)}px`;
  }
  const actions = [
    ["ArrowLeft", "‹", "Move left", () => move(-0.25)],
    ["ArrowRight", "›", "Move right", () => move(0.25)],
    ["-", "−", "Zoom out", () => scale(2)],
    ["+", "+", "Zoom in", () => scale(0.5)],
    ["0", "All", "Show all", () => zoom(0, length)],
  ];

  const xOf = (event) => clamp(event.offsetX - left, 0, room() - 1);
  canvas.onpointerdown = (event) => {
    if (event.button) return;
    pressed = xOf(event);
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    const x = xOf(event);
    point(x, event.offsetY);
    band.hidden = pressed === null;
    Object.assign(band.style, {
      left: `${left + Math.min(pressed, x)}px`,
      width: `${Math.abs(pressed - x)}px`,
    });
  };
  function release() {
    [pressed, tip.hidden, band.hidden] = [null, true, true];
  }
  canvas.onpointerleave = canvas.onpointercancel = canvas.onblur = release;
  canvas.onpointerup = (event) => {
    if (pressed === null) return;
    const [[from, to], ends] = [shown(), [pressed, xOf(event)].sort((a, b) => a - b)];
    release();
    if (ends[1] - ends[0] > 4) zoom(...ends.map((x) => from + (x / room()) * (to - from)));
    else pick(ends[0], event.offsetY)?.open();
  };
  // The wheel alone scrolls the page. A pinch arrives with Ctrl.
  canvas.onwheel = (event) => {
    if (event.ctrlKey) scale(2 ** clamp(event.deltaY / 100, -1, 1), xOf(event) / room());
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) move(event.deltaX / room());
    else return;
    event.preventDefault();
  };
  canvas.onkeydown = (event) => {
    const action = actions.find(([key]) => key === event.key.replace("=", "+"))?.[3];
    if (event.ctrlKey || event.altKey || event.metaKey || !(action || event.key === "Enter")) return;
    event.preventDefault();
    if (!action) return pick(room() / 2)?.open();
    action();
    point(room() / 2);
  };

  const buttons = actions.map(([, text, title, onclick]) =>
    h("button", { onclick, title, ariaLabel: title, tabIndex: -1 }, text),
  );
  const made = card(id, title, hint, h(".chart", canvas, band, tip));
  made.firstChild.append(h(".zoom", buttons));
  return Object.assign(made, { paint, zoom });
}
