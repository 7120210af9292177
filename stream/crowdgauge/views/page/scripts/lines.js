"use strict";
// Lines, figures and notices. The service has worded and rounded them; see views/panels/parts.py.

function span(piece) {
  if (typeof piece === "string") return piece;
  const { text, look = "", tone = "", to, share = 0 } = piece;
  if (look === "bar") return meter(share, tone);
  const inner = look === "name" ? withAttributes(el("bdi.name", text), { title: text }) : el(`span.${look}.${tone}`, text);
  return leadsSomewhere(to) ? withAttributes(el("a", inner), { href: addressOf(to), draggable: false }) : inner;
}

const line = (pieces) => [pieces ?? []].flat().map(span);
const textOf = (pieces) => [pieces].flat().map((piece) => piece.text ?? piece).join("");
const paragraph = (look, pieces) => present(line(pieces)).length > 0 && el(`p.${look}`, line(pieces));
const notice = ({ tone, lead, text }) => el(`p.notice.${tone}`, el("b", lead), " ", line(text));

/** A bar filled to a share from 0 to 1. */
function meter(share, tone = "") {
  const bar = el("i");
  bar.style.width = `${(100 * share).toFixed(1)}%`;
  return el(`div.meter.${tone}`, bar);
}

function figures(each = []) {
  const figure = ({ label, value, meaning, tone = "" }) =>
    el("div", el("dt", label), el(`dd.value.${tone}`, line(value)), el("dd.meaning", line(meaning)));
  return each.length > 0 && el("dl.figures", each.map(figure));
}
