// Sums, and numbers as text.

const sum = (items, of = (item) => item) => items.reduce((total, item) => total + of(item), 0);
const most = (items, of = (item) => item) => items.reduce((top, item) => Math.max(top, of(item)), 0);
/** The first of the items for which `of` is the largest. */
const best = (items, of) => items.reduce((top, item) => (of(item) > of(top) ? item : top), items[0]);
const clamp = (number, low, high) => Math.max(low, Math.min(high, number));

const exact = new Intl.NumberFormat("en-US").format;
const plural = (count, one, many = one + "s") => `${exact(count)} ${count === 1 ? one : many}`;

/** Three digits, in the largest of `units` that fits. Each is 1,000 times the last. */
function scaled(number, units) {
  if (number < 999.5) return `${Math.round(number)} ${units[0]}`;
  const rounded = Number(number.toPrecision(3));
  const step = Math.min(units.length - 1, Math.floor(Math.log10(rounded) / 3));
  const value = rounded / 1e3 ** step;
  return `${value < 1e3 ? value.toPrecision(3) : exact(value)} ${units[step]}`;
}

/** As in `1.23 G`. */
const brief = (number) => (number < 1e4 ? exact(Math.round(number)) : scaled(number, " kMGTPE"));
const TIME_UNITS = ["ns", "µs", "ms", "s"];
const duration = (nanoseconds) => scaled(nanoseconds, TIME_UNITS);
const size = (bytes) => scaled(bytes, ["B", "kB", "MB", "GB", "TB"]);

function percent(share, whole) {
  const value = whole ? (100 * share) / whole : 0;
  return value > 0 && value < 0.05 ? "<0.1%" : `${value.toFixed(1)}%`;
}

/** The first index below `length` for which `holds`, which then holds for all later ones. */
function firstWhere(length, holds) {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (holds(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
