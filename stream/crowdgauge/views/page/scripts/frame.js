"use strict";
// All but the panels: the tab, the header, the verdict and the notices.

function showTab(title, tone) {
  const paint = { bad: "c62b3a", warn: "d97706" }[tone] ?? "4f5be0";
  const icon =
    "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24'%3E" +
    `%3Crect width='24' height='24' rx='6' fill='%23${paint}'/%3E%3Cpath d='M6 16a6.5 6.5 0 1 1 12 0M12 14l3-4' ` +
    "fill='none' stroke='white' stroke-width='2' stroke-linecap='round'/%3E%3C/svg%3E";
  document.title = title;
  if (find("link[rel=icon]").getAttribute("href") !== icon) find("link[rel=icon]").setAttribute("href", icon);
}

function showPickers(page) {
  const picker = (name, label, values) => {
    const options = values.map((value) => withAttributes(el("option", value), { value }));
    return values.length > 1 && el("label", label, withAttributes(el("select", options), { name }));
  };
  section(find("#pickers"), picker("stream", "Stream", page.streams) || (!saved && el("b", page.stream)), picker("window", "Window", page.windows));
  for (const select of document.querySelectorAll("#pickers select")) {
    if (select.value !== page[select.name]) select.value = page[select.name];
  }
  find("#find").hidden = !page.has_users;
  find("#home").setAttribute("href", addressOf({}));
}

function showVerdict(verdict) {
  const { tone, above, title, text, figures: facts, items = [] } = verdict ?? {};
  const item = ([kind, sentence, time]) => el("li", el("div.kind", line(kind)), el("p", line(sentence)), el("span.muted", line(time)));
  find("#verdict").className = verdict ? `card ${tone}` : "";
  section(
    find("#verdict"),
    verdict && [
      el("div.lead", paragraph("above", above), el("h2", line(title)), paragraph("text", text)),
      figures(facts),
      items.length > 0 && el("ul", items.map(item)),
    ],
  );
}

function showStory(narration) {
  if (!narration) return section(find("#story"));
  const { scenes, scene, progress, line: told, clock } = narration;
  const steps = scenes.map((heading, i) => withAttributes(el("li", meter(i === scene ? progress : Number(i < scene))), { title: heading }));
  section(find("#story"), el("p", el("b", `Demo: ${scenes[scene]}. `), told, " ", el("span.muted", clock)), el("ol", steps));
}

/** `failure` says why the page, if there is one, is no longer being updated. */
function showFrame(page, failure) {
  const state = failure ? { text: "Not updating", look: "badge", tone: "bad" } : page.state;
  const stale = page ? `What is below is from ${page.time}, and is out of date. ` : "";
  document.body.dataset.state = failure ? "failed" : state.tone;
  showTab(failure ? "Not updating · crowdgauge" : page.title, failure ? "warn" : page.tone);
  fill(find("#pulse"), el("span.muted", !failure && page.pulse), span(state));
  section(find("#failure"), failure && notice({ tone: "bad", lead: `${failure}.`, text: `${stale}This page keeps trying.` }));
  if (!page) return;
  showPickers(page);
  section(find("#astray"), page.astray.map(notice));
  section(find("#trail"), line(page.trail));
  showStory(page.narration);
  showVerdict(page.view.verdict);
  section(find("#notices"), page.view.notices.map(notice));
}
