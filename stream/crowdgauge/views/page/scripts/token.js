"use strict";
// The token that shows user ids. It is kept in the browser, so that later links show them too.

const TOKEN_KEY = `crowdgauge token ${location.pathname}`;
let ownToken = ""; // for a browser that allows no storage, as long as this page lasts

function keepToken(value) {
  ownToken = value.trim();
  try {
    localStorage.setItem(TOKEN_KEY, ownToken);
  } catch {}
}

/** A token in the service's link is taken out of the address. */
function token() {
  const linked = location.hash.match(/#token=([^#]+)$/);
  if (linked) {
    keepToken(linked[1]);
    history.replaceState(null, "", location.href.slice(0, -linked[0].length));
  }
  try {
    return localStorage.getItem(TOKEN_KEY) ?? ownToken;
  } catch {
    return ownToken;
  }
}

/** A header holds bytes, and fetch refuses any other character. */
const tokenHeader = () => String.fromCharCode(...new TextEncoder().encode(token().replace(/\p{Cc}/gu, "")));

/** It comes first if the reader can get no further without the token. */
function showTokenForm(refused, { ids_withheld: withheld, awaits_token: awaited }) {
  const lead = refused ? "The service needs its token." : awaited ? "Enter the token to follow this link." : "Names are hidden without the token.";
  const how = token()
    ? "The one that this browser has is not the service's."
    : "It is in the link or the file that the service named when it started, or in its --token-file.";
  find("#token").hidden = !(refused || withheld || awaited);
  find("#token").className = refused || awaited ? "notice warn" : "notice plain";
  fill(find("#token p"), el("b", lead), " ", how);
}
