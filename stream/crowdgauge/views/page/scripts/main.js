"use strict";
// Gets the view that the address asks for, from the service or from inside a saved report, and draws it.

const POLL_MS = 1000;
const PATIENCE_MS = 8000;

const latest = { page: null, failure: null, refused: false, request: 0, timer: 0, arrived: false };

function render() {
  const { page, failure, refused } = latest;
  showFrame(page, failure);
  showTokenForm(refused, failure ? {} : page);
  if (!page) return;
  showPanels(page.view.panels, `${page.stream} ${page.window}`);
  // The browser looked for the link's target before it was drawn.
  const target = !latest.arrived && document.getElementById(location.hash.slice(1));
  if (!target || target.hidden) return;
  latest.arrived = true;
  target.open = true;
  render();
  target.scrollIntoView();
}

function fromSavedReport() {
  const query = asked();
  const { page, panels } = savedPage(query) ?? savedPage({ window: query.window }) ?? savedPage({});
  const lacked = ["stream", "window", ...KINDS].find((key) => key in query && !savedPage({ window: key === "stream" ? undefined : query.window, [key]: query[key] }));
  const lacking = !savedPage(query) && { tone: "warn", lead: `This report does not hold that ${lacked}.`, text: saved.holds[lacked] };
  return { page: { ...page, astray: present([lacking]), view: { ...page.view, panels: panels.map((i) => saved.panels[i]) } } };
}

async function fromService() {
  const headers = { "X-Crowdgauge-Token": tokenHeader() };
  // Not from location.href: fetch refuses an address that has a password in it.
  const url = new URL("page.json", location.origin + location.pathname);
  url.search = new URLSearchParams({ ...asked(), search: searchText() });
  try {
    const reply = await fetch(url, { headers, signal: AbortSignal.timeout(PATIENCE_MS) });
    if (reply.status === 401) return { failure: "The service refuses this browser", refused: true };
    if (!reply.ok) return { failure: `The service answers with HTTP ${reply.status}` };
    return { page: await reply.json() };
  } catch {
    return { failure: "The service cannot be reached" };
  }
}

async function refresh() {
  clearTimeout(latest.timer);
  const request = ++latest.request;
  const outcome = saved ? fromSavedReport() : await fromService();
  if (request !== latest.request) return; // the reader has since asked for something else
  Object.assign(latest, { failure: null, refused: false }, outcome);
  if (!saved) latest.timer = setTimeout(refresh, POLL_MS);
  render();
}

function arrive() {
  latest.arrived = false;
  return refresh();
}

addEventListener("popstate", arrive);
addEventListener("navigated", async ({ detail: toAnotherView }) => {
  await arrive();
  if (toAnotherView && !location.hash) scrollTo(0, 0);
});
document.addEventListener("click", (event) => {
  const address = event.target.closest("a")?.getAttribute("href");
  if (!address?.startsWith("?") || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  if (!getSelection().containsNode(event.target, true) || getSelection().isCollapsed) go(address); // else it was being copied
});
find("#pickers").addEventListener("change", ({ target }) => go(addressOf({ [target.name]: target.value })));
document.addEventListener("submit", (event) => {
  event.preventDefault();
  const { user, token: typed } = event.target.elements;
  if (typed) {
    keepToken(typed.value.replace(/.*#token=/, ""));
    refresh();
  } else if (user.value.trim()) go(addressOf({ user: user.value.trim() }));
  event.target.reset();
});
for (const type of ["click", "input"]) {
  find("#panels").addEventListener(type, (event) => {
    const setting = noteChoice(event);
    if (setting) render();
    if (setting === "search") refresh();
  });
}
find("#panels").addEventListener("toggle", render, true);
document.addEventListener("visibilitychange", refresh); // browsers slow a hidden tab's timers
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", refresh);

fill(find("#links"), !saved && ["metrics", "api/v1/incidents", "api/v1/openapi.json"].map((href) => withAttributes(el("a", `/${href}`), { href })));
refresh();
