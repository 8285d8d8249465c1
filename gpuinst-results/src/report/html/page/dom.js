// Elements and numbers. Whatever comes from the results enters the page through `h`, as text.

const DATA = JSON.parse(document.getElementById("data").textContent);

/** An element from `tag.class.class`, its properties if it has any, and children that may be nested or absent. */
function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.className = classes.join(" ");
  if (children[0]?.constructor === Object) {
    const { style = {}, ...properties } = children.shift();
    Object.assign(element, properties);
    for (const [key, value] of Object.entries(style)) element.style.setProperty(key, value);
  }
  return fill(element, children);
}

/** Replaces the children of `element`. */
function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

function card(id, title, hint, ...children) {
  return h("section.card", { id }, h("header", h("h2", title), hint && h("p.hint", hint)), children);
}

function part(id, title, hint, ...children) {
  return h("section.part", { id }, h("header", h("h3", title), hint && h("p.hint", hint)), children);
}

/** The properties of an element that works as a button. */
function pressable(onclick) {
  return { onclick, tabIndex: 0, onkeydown: (event) => event.key === "Enter" && onclick(event) };
}

/** Fills `parent` with the first of `items`, and gives a button for more. */
function paged(parent, items, first, render) {
  let shown = 0;
  const button = h("button.more", { onclick: () => show(200) });
  function show(count) {
    parent.append(...items.slice(shown, shown + count).map(render));
    shown += count;
    button.hidden = shown >= items.length;
    button.textContent = `Show more (${exact(items.length - shown)} left)`;
  }
  show(items.length <= first + 2 ? first + 2 : first);
  return button;
}

const sum = (items, of = (item) => item) => items.reduce((total, item) => total + of(item), 0);
const most = (items, of = (item) => item) => items.reduce((top, item) => Math.max(top, of(item)), 0);
const exact = new Intl.NumberFormat("en-US").format;
const plural = (count, one, many = one + "s") => `${exact(count)} ${count === 1 ? one : many}`;

/** As in `1.23 G`. */
function brief(number) {
  if (number < 1e4) return exact(Math.round(number));
  const rounded = Number(number.toPrecision(3));
  const step = Math.min(6, Math.floor(Math.log10(rounded) / 3));
  return `${(rounded / 1e3 ** step).toPrecision(3)} ${" kMGTPE"[step]}`;
}

function percent(share, whole) {
  const value = whole ? (100 * share) / whole : 0;
  return value > 0 && value < 0.05 ? "<0.1%" : `${value.toFixed(1)}%`;
}

const amount = (name, number) => h(name, { title: exact(number) }, brief(number));
const width = (share, whole) => ({ width: `${whole ? (100 * share) / whole : 0}%` });
const unitColour = (unit) => `var(--${DATA.units[unit]})`;

/** A bar of the length `work / longest`, divided among the units if they are known. */
function bar(work, longest, units = []) {
  const piece = (count, unit) => {
    const title = `${DATA.units[unit]}: ${percent(count, work)}`;
    return count > 0 && h("i", { title, style: { ...width(count, work), background: unitColour(unit) } });
  };
  return h(".bar", work > 0 && h("span", { style: width(work, longest) }, units.map(piece)));
}

/** A kernel's name, with all but the function's own name dimmed and its namespaces left out. */
function kernelName(name) {
  const plain = name.replace(/^void /, "").replaceAll("(anonymous namespace)::", "");
  const end = plain.search(/[<(]|$/);
  const own = plain.slice(0, end).split("::").pop();
  return h("span.name", { title: name }, own, h("span.dim", plain.slice(end).replace(/\b(\w+::)+/g, "")));
}

/** Calls `draw(context, width, height, colourOf)` whenever the canvas needs it, and gives a way to ask for that. */
function painter(canvas, draw) {
  function paint() {
    const [width, height, scale] = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
    if (!width) return;
    [canvas.width, canvas.height] = [width * scale, height * scale];
    const [context, style] = [canvas.getContext("2d"), getComputedStyle(canvas)];
    context.scale(scale, scale);
    context.font = `11px ${style.fontFamily}`;
    draw(context, width, height, (name) => style.getPropertyValue(`--${name}`));
  }
  new ResizeObserver(paint).observe(canvas);
  requestAnimationFrame(paint);
  return paint;
}
