"use strict";
// Which view is shown. The address is the only record of that, so every view has a link.

const KINDS = ["incident", "user", "group"];
const saved = JSON.parse(find("#saved").textContent);
const savedPages = saved && new Map(saved.pages.map(([key, page, panels]) => [JSON.stringify(key), { page, panels }]));

const asked = () => Object.fromEntries([...new URLSearchParams(location.search)].filter(([, value]) => value));

/** A place changes one setting of this view, or else it is another view in the same stream and window. */
function queryOf({ "#": anchor, ...place }) {
  const now = asked();
  if (anchor && !KINDS.some((kind) => kind in now)) return now;
  if (place.span || place.window) return { ...now, ...place };
  return place.stream ? place : { stream: now.stream, window: now.window, ...place };
}

function addressOf(place) {
  const query = new URLSearchParams(Object.entries(queryOf(place)).filter(([, value]) => value));
  return `?${query}${place["#"] ? `#${place["#"]}` : ""}`;
}

/** A saved report holds only some users and groups. An incident's view is of its own window. */
function savedPage(query) {
  const kind = KINDS.find((each) => each in query) ?? "";
  const window = kind === "incident" ? "" : (query.window ?? saved.windows[0]);
  if ((query.stream ?? saved.stream) !== saved.stream) return undefined;
  return savedPages.get(JSON.stringify([window, kind, query[kind] ?? ""]));
}

const leadsSomewhere = (place) => Boolean(place) && (!saved || Boolean(savedPage(queryOf(place))));

function go(address) {
  const view = () => JSON.stringify(KINDS.map((kind) => asked()[kind]));
  const before = view();
  history.pushState(null, "", address);
  dispatchEvent(new CustomEvent("navigated", { detail: view() !== before }));
}
