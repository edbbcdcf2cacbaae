"use strict";
// Opens what a link or a search points to. The transcript also reads without this script.
(() => {
  const folds = (within) => within.querySelectorAll(".fold, .more");

  function openLinked() {
    const entry = document.querySelector(".entry:target");
    if (!entry) return;
    for (const fold of folds(entry)) fold.open = true;
    entry.classList.add("opened");
    entry.scrollIntoView();
    showHit(entry);
  }

  function showHit(within) {
    const hit = [...within.querySelectorAll(".transcript mark")].find((each) => each.checkVisibility());
    const place = hit?.getBoundingClientRect();
    if (place && (place.top < 0 || place.bottom > innerHeight)) hit.scrollIntoView({ block: "center" });
  }

  addEventListener("hashchange", openLinked);
  // After going back or reloading, the browser returns to where the reader was.
  if (performance.getEntriesByType("navigation")[0]?.type === "navigate") {
    addEventListener("load", () => (location.hash ? openLinked() : showHit(document)));
  }

  addEventListener("click", ({ target }) => {
    if (target.id === "unfold") {
      const open = target.ariaPressed !== "true";
      target.ariaPressed = open;
      for (const fold of folds(document)) fold.open = open;
    }
    // Closing a long text would leave the reader far below it.
    const more = target.closest(".more[open]");
    if (more) requestAnimationFrame(() => more.scrollIntoView({ block: "nearest" }));
  });
})();
