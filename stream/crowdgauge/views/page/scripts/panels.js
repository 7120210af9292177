"use strict";
// The panels. Each keeps its element, and what the reader has set in it, from one update to the next.

const MOST_REMEMBERED = 600; // points of the timeline
const shownPanels = new Map(); // by id: { element, chosen }
const watched = { place: "", points: [] };

const searchText = () => shownPanels.get("groups")?.chosen.search ?? "";

/** History keeps a point only every few minutes, so those that this page has seen are drawn too. */
function withWatchedPoints(chart, place) {
  const [first, ...rest] = chart.series;
  if (watched.place !== place) Object.assign(watched, { place, points: [] });
  const latest = first.points.at(-1);
  if (latest[0] !== watched.points.at(-1)?.[0]) watched.points = [...watched.points, latest].slice(-MOST_REMEMBERED);
  const points = [...new Map([...first.points, ...watched.points].map((each) => [each[0], each])).values()];
  const within = points.filter(([x]) => x >= chart.extent[0]).sort(([a], [b]) => a - b);
  return { ...chart, series: [{ ...first, points: within }, ...rest] };
}

function slider({ label, readings, start }, { reading = start }) {
  const at = Math.min(reading, readings.length - 1);
  const settings = { type: "range", max: readings.length - 1, value: at, "data-set": "reading", "aria-valuetext": readings[at] };
  return el("label.slider", el("span", label), withAttributes(el("input"), settings), el("output", readings[at]));
}

function bodyOf(panel, chosen) {
  const picture = { role: "img", "aria-label": `${panel.title}: ${textOf(panel.about ?? "")}` };
  return [
    figures(panel.figures),
    panel.chart && el("div.chart", el("div.plot", withAttributes(el("canvas"), picture)), legend(panel.chart)),
    panel.slider && slider(panel.slider, chosen),
    tables(panel, chosen),
    (panel.notes ?? []).map((each) => paragraph("note", each)),
  ];
}

function showPanel(panel, place) {
  const { element, chosen } = shownPanels.get(panel.id);
  const [title, about] = [el("h2", panel.title), paragraph("about", panel.about)];
  const before = element.querySelector("canvas");
  element.className = present([panel.brief ? "fold" : "card", panel.half && "half"]).join(" ");
  if (panel.brief) fill(element, el("summary", title, el("span", panel.brief)), element.open && el("div.body", about, bodyOf(panel, chosen)));
  else fill(element, el("div.title", title, about, panel.choices && el("nav.choices", line(panel.choices))), bodyOf(panel, chosen));
  const canvas = element.querySelector("canvas");
  if (before && before !== canvas) Chart.getChart(before)?.destroy();
  if (canvas) draw(canvas, panel.id === "timeline" && !saved ? withWatchedPoints(panel.chart, place) : panel.chart);
}

function showPanels(panels, place) {
  const tagOf = ({ brief }) => (brief ? "DETAILS" : "SECTION");
  for (const [id, { element }] of shownPanels) {
    if (panels.some((panel) => panel.id === id && tagOf(panel) === element.tagName)) continue;
    for (const canvas of element.querySelectorAll("canvas")) Chart.getChart(canvas)?.destroy();
    element.remove();
    shownPanels.delete(id);
  }
  panels.forEach((panel, i) => {
    if (!shownPanels.has(panel.id)) shownPanels.set(panel.id, { element: withAttributes(el(tagOf(panel)), { id: panel.id }), chosen: {} });
    const [{ element }, there] = [shownPanels.get(panel.id), find("#panels").children[i]];
    if (element !== there) find("#panels").insertBefore(element, there ?? null);
    showPanel(panel, place);
  });
}

/** Notes what a button or an input of a panel has set, and returns the name of that setting. */
function noteChoice({ type, target }) {
  const setting = type === (target.tagName === "BUTTON" ? "click" : "input") && target.dataset.set;
  if (!setting) return null;
  const { chosen } = shownPanels.get(target.closest("#panels > *").id);
  chosen[setting] = ["table", "reading"].includes(setting) ? Number(target.value) : target.value;
  return setting;
}
