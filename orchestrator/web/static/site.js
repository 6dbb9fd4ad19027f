"use strict";

// Parts marked `data-live` are replaced with the server's. A value asks for that every so many seconds.
const served = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.outerHTML]));

function replaceLiveParts(page) {
  for (const [id, before] of served) {
    const [old, fresh] = [document, page].map((each) => each.getElementById(id));
    if (!fresh || fresh.outerHTML === before || old.querySelector(".download[open]")) continue;
    served.set(id, fresh.outerHTML);
    const scrolled = old.querySelector(".scroll")?.scrollLeft;
    old.replaceWith(fresh);
    if (scrolled) fresh.querySelector(".scroll")?.scrollTo(scrolled, 0);
    fresh.dispatchEvent(new Event("refreshed", { bubbles: true }));
  }
}

async function refresh() {
  const started = performance.now();
  if (!document.hidden) {
    const text = await fetch(location.href).then((answer) => answer.ok && answer.text()).catch(() => null);
    document.getElementById("offline").hidden = Boolean(text);
    if (text) replaceLiveParts(new DOMParser().parseFromString(text, "text/html"));
  }
  // A page that is slow to make is asked for less often.
  scheduleRefresh(4 * (performance.now() - started));
}

function scheduleRefresh(leastMs) {
  const seconds = document.querySelector('[data-live]:not([data-live=""])')?.dataset.live;
  if (seconds) setTimeout(refresh, Math.max(seconds * 1000, leastMs));
}

scheduleRefresh(0);
document.addEventListener("change", ({ target }) => {
  if (target.matches("form:not([data-on-demand]) select")) target.form.requestSubmit();
});
document.addEventListener("formdata", ({ formData }) => {
  for (const name of new Set(formData.keys())) {
    if (!formData.getAll(name).some(Boolean)) formData.delete(name);
  }
}, true);
document.addEventListener("click", ({ target }) => {
  const menu = document.querySelector(".download[open]");
  if (menu && (!menu.contains(target) || target.closest("a"))) menu.open = false;
});
