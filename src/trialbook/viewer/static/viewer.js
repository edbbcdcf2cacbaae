"use strict";
// Ticks, keys and live updates. Every page also works without this script.
(() => {
  const $ = (selector) => document.querySelector(selector);
  const $$ = (selector) => [...document.querySelectorAll(selector)];
  const shown = document.body.dataset;
  const remembered = (name) => JSON.parse(sessionStorage.getItem(`${name} ${shown.source}`));
  const remember = (name, value) => sessionStorage.setItem(`${name} ${shown.source}`, JSON.stringify(value));

  // Ticks belong to the browser's tab, so they outlast paging, filtering and going back.

  const ticks = () => remembered("ticks") ?? [];

  function showTicks() {
    if (!$("#compare")) return;
    const ticked = ticks();
    for (const box of $$("#list [name=id]")) box.checked = ticked.includes(box.value);
    $("#compare").disabled = ticked.length !== 2;
    $("#untick").hidden = !ticked.length;
    $("#untick").textContent = $("#untick").dataset.text.replace("#", ticked.length);
  }

  function setTicks(refs) {
    remember("ticks", refs);
    showTicks();
  }

  addEventListener("change", ({ target }) => {
    if (target.matches("#list [name=id]")) {
      setTicks([...ticks().filter((ref) => ref !== target.value), ...(target.checked ? [target.value] : [])]);
    } else if (target.matches("#filter select")) {
      target.form.requestSubmit();
    }
  });
  addEventListener("formdata", ({ target, formData }) => {
    // The form's own `id` is hidden by its fields of that name.
    if (target.matches("#trials")) {
      formData.delete("id");
      for (const ref of ticks()) formData.append("id", ref);
    }
    if (target.matches("#filter")) {
      formData.delete("search");
      if ($("#search").value) formData.set("search", $("#search").value);
    }
    // An address is shorter without the empty fields.
    for (const field of target.matches("#filter") ? target.elements : []) {
      if (field.name !== "search" && !field.value && !("always" in field.dataset)) formData.delete(field.name);
    }
  }, true);
  $("#untick")?.addEventListener("click", () => setTicks([]));
  addEventListener("pageshow", () => {
    // After going back, the browser restores the choice that led away from this page.
    for (const select of $$("#filter select")) {
      select.selectedIndex = Math.max([...select.options].findIndex((option) => option.defaultSelected), 0);
    }
    showTicks();
  });
  showTicks();

  // A link by number becomes one by name, which can be passed on.
  const way = $("#way");
  if (way) {
    history.replaceState(null, "", way.dataset.address + location.hash);
    remember("last", way.dataset.ref);
  }

  // A trial that was opened from the grid leads back to it, with its baseline, order and page.
  function showWayBack() {
    if (!way) return remember("grid", $("#grid") && location.pathname + location.search);
    if (remembered("grid")) Object.assign($("#to-grid"), { href: remembered("grid"), hidden: false });
  }
  addEventListener("pageshow", showWayBack);
  showWayBack();

  // A click anywhere in a row opens its trial, unless it was meant for the tick or selects text.
  addEventListener("click", ({ target }) => {
    const plain = target.closest("#list td:not(:first-child)") && !target.closest("a") && getSelection().isCollapsed;
    if (plain) target.closest("tbody").querySelector("a").click();
  });

  // Keys.

  const follow = (selector) => $(`${selector}[href]`)?.click();
  const row = () => document.activeElement.closest("#list tbody");

  function move(by) {
    const turn = () => follow(by > 0 ? "[rel=next]" : "[rel=prev]");
    const rows = $$("#list tbody");
    if (!rows.length) return turn();
    const last = rows.find((each) => each.id === remembered("last"));
    const inView = rows.find((each) => each.getBoundingClientRect().top > 40);
    const next = row() ? rows[rows.indexOf(row()) + by] : last ?? inView;
    return next ? next.querySelector("a").focus() : turn();
  }

  const keys = {
    j: () => move(1),
    k: () => move(-1),
    ArrowRight: () => follow("[rel=next]"),
    ArrowLeft: () => follow("[rel=prev]"),
    x: () => row()?.querySelector("[name=id]").click(),
    c: () => $("#compare")?.click(),
    u: () => ($("#to-grid[href]") ?? $("#up"))?.click(),
    "/": () => { $("#search").focus(); $("#search").select(); },
    "?": () => $("#help").showModal(),
  };
  addEventListener("keydown", (event) => {
    const typing = event.target.closest("input:not([type=checkbox], [type=radio]), textarea, select, [contenteditable]");
    const sideways = event.key.startsWith("Arrow")
      && (event.shiftKey || event.target.type === "radio" || event.target.scrollWidth > event.target.clientWidth + 1 && event.target !== document.body);
    if (typing && event.key === "Escape") event.target.blur();
    if (typing || sideways || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || $("dialog[open]")) return;
    if (Object.hasOwn(keys, event.key)) {
      event.preventDefault();
      keys[event.key]();
    }
  });
  $("#help-button").addEventListener("click", keys["?"]);

  // Live updates. Elements are changed and not replaced, so they keep their focus, scroll and typed text.

  function update(old, fresh) {
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.data !== fresh.data) old.data = fresh.data;
      return;
    }
    const sameTrials = old.dataset.stamp && old.dataset.stamp === fresh.dataset.stamp;
    const inUse = old.matches("select:focus, textarea, [data-keep]");
    if (sameTrials || inUse || old.isEqualNode(fresh)) return;
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (name === "open" || value === old.getAttribute(name)) continue;
      if (value === null) old.removeAttribute(name);
      else old.setAttribute(name, value);
    }
    const kind = (node) => `${node.nodeName} ${node.getAttribute?.("id")}`;
    const spare = new Map();
    for (const node of old.childNodes) {
      if (!spare.has(kind(node))) spare.set(kind(node), []);
      spare.get(kind(node)).push(node);
    }
    const pairs = [...fresh.childNodes].map((node) => [spare.get(kind(node))?.shift(), node]);
    for (const node of [...spare.values()].flat()) node.remove();
    let at = old.firstChild;
    for (const [kept, node] of pairs) {
      // Moving an element takes its focus, so text between the elements gives way instead.
      while (kept?.nodeType === Node.ELEMENT_NODE && at !== kept && at.nodeType !== Node.ELEMENT_NODE) {
        at = at.nextSibling;
        old.append(at.previousSibling);
      }
      if (kept === at) at = at.nextSibling;
      else old.insertBefore(kept ?? node, at);
      if (kept) update(kept, node);
    }
  }

  async function refresh() {
    const headers = { "X-Since": shown.since, "X-Stamp": $("[data-stamp]")?.dataset.stamp ?? "" };
    const reply = await fetch(location.pathname + location.search, { headers });
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    $("#gone").hidden = reply.ok;
    if (reply.ok) {
      const focused = document.activeElement;
      const inView = $$("#list tbody").map((each) => [each, each.getBoundingClientRect().top]).filter(([, top]) => top >= 0);
      for (const part of $$("[data-live]")) {
        const now = fresh.getElementById(part.id);
        if (now) update(part, now);
      }
      if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
      // Rows that come in above must not push down the ones that are being read.
      const [anchor, top] = inView.find(([each]) => each.isConnected) ?? [];
      if (anchor && scrollY > 0) scrollBy(0, anchor.getBoundingClientRect().top - top);
      showTicks();
      dispatchEvent(new Event("refreshed"));
    }
  }

  async function look() {
    const began = performance.now();
    try {
      if (document.hidden) return;
      const now = await (await fetch("/state", { signal: AbortSignal.timeout(10_000) })).json();
      $("#other").hidden = now.source === shown.source;
      if (now.source === shown.source && now.version !== shown.version) {
        if (now.since.split(" ")[0] !== shown.since.split(" ")[0]) shown.since = now.since;
        await refresh();
        shown.version = now.version;
      }
      $("#lost").hidden = true;
    } catch (error) {
      if (!["TypeError", "TimeoutError", "AbortError", "SyntaxError"].includes(error.name)) throw error;
      $("#lost").hidden = false;
    } finally {
      setTimeout(look, Math.min(1000 + 2 * (performance.now() - began), 5000));
    }
  }
  if ($("main > [data-live]:not(#status), form [data-live]")) setTimeout(look, 1000);
})();
