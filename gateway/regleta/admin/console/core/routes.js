// The page and its filters live in the address, as in #/audit?agent=analyst, so a view can be linked to.

export function currentRoute() {
  const [, page, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { page, params: Object.fromEntries(new URLSearchParams(query)) };
}

export function link(page, params = {}) {
  const query = String(new URLSearchParams(Object.entries(params).filter(([, value]) => value)));
  return `#/${page}${query && `?${query}`}`;
}

/** Notes a page's filters without leaving it. */
export function remember(page, params) {
  history.replaceState(null, "", link(page, params));
}
