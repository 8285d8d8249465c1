// What is chosen on the page, kept in the fragment of its URL. A value that fits nothing is ignored by its reader.

const address = (() => {
  const read = () => new URLSearchParams(location.hash.slice(1));
  let [values, timer] = [read(), null];

  /** A value may be a list. `null` takes its key away. */
  function change(changes) {
    for (const [key, value] of Object.entries(changes)) {
      values.delete(key);
      for (const it of [value ?? []].flat()) values.append(key, it);
    }
  }
  function write(method) {
    clearTimeout(timer);
    timer = null;
    if (`${values}` !== `${read()}`) history[method](null, "", `#${values}`);
  }
  addEventListener("popstate", () => {
    values = read();
    address.onload();
  });
  return {
    get: (key) => values.get(key),
    all: (key) => values.getAll(key),
    /** A step that Back undoes. With `isFresh`, nothing is kept but `changes`. */
    go(changes, isFresh = false) {
      write("replaceState");
      if (isFresh) values = new URLSearchParams();
      change(changes);
      write("pushState");
      address.onstep();
    },
    /** A change that its maker has drawn already, and that is no step. Browsers limit how often a URL may change. */
    note(changes) {
      change(changes);
      timer ??= setTimeout(() => write("replaceState"), 350);
    },
    /** These are called after `go`, and when the browser has changed the URL. */
    onstep() {},
    onload() {},
  };
})();
