// Elements. Whatever comes from the results enters the page through `h`, as text.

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

/** The properties of an element that works as a button. Other keys, and those of its children, are left alone. */
function pressable(onclick) {
  function onkeydown(event) {
    if (event.target !== event.currentTarget || !["Enter", " "].includes(event.key)) return;
    event.preventDefault();
    onclick();
  }
  return { onclick, onkeydown, tabIndex: 0 };
}

const link = (onclick, ...children) => h("button.link", { onclick }, children);

/** Fills `parent` with the first of `items`, and gives a button for more. */
function paged(parent, items, first, render) {
  let shown = 0;
  function show(count) {
    const added = items.slice(shown, shown + count).map(render);
    parent.append(...added);
    shown += count;
    button.hidden = shown >= items.length;
    button.textContent = `Show more (${exact(items.length - shown)} left)`;
    return added;
  }
  function onclick() {
    const [next] = show(200);
    if (!next.hasAttribute("tabindex")) next.tabIndex = -1;
    next.focus({ preventScroll: true });
  }
  const button = h("button.more", { onclick });
  show(items.length <= first + 2 ? first + 2 : first);
  return button;
}

const amount = (name, number) => h(name, { title: exact(number) }, brief(number));
const width = (share, whole) => ({ width: `${whole ? (100 * share) / whole : 0}%` });
const unitColour = (unit) => `var(--${DATA.units[unit]})`;
const swatch = (background) => h("i", { style: { background } });

/** A bar of the length `work / longest`, divided among the units if they are known. */
function bar(work, longest, units = []) {
  const piece = (count, unit) => {
    const title = `${DATA.units[unit]}: ${percent(count, work)}`;
    return count > 0 && h("i", { title, style: { ...width(count, work), background: unitColour(unit) } });
  };
  return h(".bar", work > 0 && h("span", { style: width(work, longest) }, units.map(piece)));
}

/** A kernel's short name. It wraps where it lacks room, since names often differ only at their ends. */
const kernelName = ({ name, short }) => h("span.name", { title: name }, short);

/** Calls `draw(context, width, height, colourOf)` whenever the canvas needs it, and gives a way to ask for that. */
function painter(canvas, draw) {
  function paint() {
    const [width, height, scale] = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
    if (!width) return;
    [canvas.width, canvas.height] = [width * scale, height * scale];
    const [context, style] = [canvas.getContext("2d"), getComputedStyle(canvas)];
    context.scale(scale, scale);
    context.font = `11px ${style.fontFamily}`;
    const colours = {};
    draw(context, width, height, (name) => (colours[name] ??= style.getPropertyValue(`--${name}`)));
  }
  new ResizeObserver(paint).observe(canvas);
  requestAnimationFrame(paint);
  return paint;
}
