"use strict";
// A panel's tables. `chosen` is what the reader has set in that panel.

function tables({ tables: all = [], searchable }, chosen) {
  if (!all.length) return null;
  const current = Math.min(chosen.table ?? 0, all.length - 1);
  const tab = ({ title }, i) =>
    withAttributes(el("button.tab", title), { "data-set": "table", value: i, "aria-pressed": i === current });
  const search = withAttributes(el("input"), {
    type: "search",
    "data-set": "search",
    placeholder: "Find a group",
    "aria-label": "Find a group",
    value: chosen.search,
  });
  const controls = present([searchable && search, all.length > 1 && all.map(tab)]);
  return [controls.length > 0 && el("div.controls", controls), table(all[current], chosen)];
}

function table({ columns, rows, shown = 10 }, { search = "", all }) {
  const matching = rows.filter(([first]) => textOf(first).toLowerCase().includes(search.toLowerCase()));
  if (!matching.length) return el("p.note", "None matches.");
  const look = ({ number, minor, width }) => `${number ? "number" : ""}.${minor ? "minor" : ""}.${width ? "" : "rest"}`;
  const head = (column) => {
    const cell = el(`th.${look(column)}`, column.title);
    if (column.width) cell.style.setProperty("--characters", column.width);
    return cell;
  };
  const isLong = matching.length > shown + 1; // a button takes as much room as one more row
  const row = (cells) => el("tr", cells.map((cell, i) => el(`td.${look(columns[i])}`, line(cell))));
  const more = withAttributes(el("button.more", all ? "Show fewer" : "Show more"), {
    "data-set": "all",
    value: all ? "" : "all",
  });
  return [
    el("table", el("thead", el("tr", columns.map(head))), el("tbody", matching.slice(0, isLong && !all ? shown : Infinity).map(row))),
    isLong && more,
  ];
}
