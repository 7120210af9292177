"use strict";
// Building and updating elements. Strings only ever become text nodes, never markup.

const find = (selector) => document.querySelector(selector);

/** `spec` is "tag.class.class". Children that are null, false or "" are left out. */
function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  element.append(...present(children));
  return element;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
}

function withAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) element.setAttribute(name, value);
  }
  return element;
}

/** Changes only what differs, so that an update keeps the reader's selection, focus and scroll. */
function fill(parent, ...children) {
  const wanted = [...el("div", children).childNodes];
  wanted.forEach((fresh, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(fresh);
    else if (old.nodeName !== fresh.nodeName) old.replaceWith(fresh);
    else if (!old.isEqualNode(fresh)) revise(old, fresh);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function revise(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = fresh.data;
    return;
  }
  if (old.nodeName === "CANVAS") return; // its chart sizes it
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name === "style") old.style.cssText = value; // the page's policy bars the attribute
    else old.setAttribute(name, value);
  }
  fill(old, [...fresh.childNodes]);
}

/** Fills an element, or hides it if there is nothing to show. */
function section(element, ...children) {
  element.hidden = !present(children).length;
  fill(element, children);
}
