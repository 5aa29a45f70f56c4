// What book.css can't do alone.
document.addEventListener("DOMContentLoaded", async () => {
  // The search page has no article.
  const article = document.querySelector("article");
  const all = (selector) => [...(article?.querySelectorAll(selector) ?? [])];

  // Mark the sides on which a box hides something, for book.css to show a cue.
  function mark(box) {
    const hidden = box.scrollWidth - box.clientWidth;
    box.classList.toggle("scrolls", hidden > 2);
    box.classList.toggle("more-left", hidden > 2 && box.scrollLeft > 2);
    box.classList.toggle("more-right", hidden - box.scrollLeft > 2);
  }

  function markHiddenEnds() {
    const resizing = new ResizeObserver((changes) =>
      // A cue changes its box's height, which must wait until the observer is done.
      requestAnimationFrame(() => changes.forEach(({ target }) => mark(target))),
    );
    for (const box of all("pre, .math, .text_html, .pst-scrollable-table-container")) {
      resizing.observe(box);
      box.addEventListener("scroll", () => mark(box), { passive: true });
    }
  }

  // A column that has scrolled out of sight is easily missed, so no table scrolls.
  function fitTables() {
    const tables = all("table:is(.table, .dataframe):has(thead)");
    for (const table of tables) {
      const levels = [...table.tHead.rows].map((row) =>
        [...row.cells].flatMap((cell) => Array(cell.colSpan).fill(cell.textContent.trim())),
      );
      for (const cell of table.querySelectorAll("tbody :is(th, td)")) {
        const headings = levels.map((level) => level[cell.cellIndex]);
        cell.dataset.heading = headings.filter(Boolean).join(", ");
        cell.classList.toggle("words", cell.textContent.length > 12);
      }
    }
    function fit(table) {
      const tooWide = () => table.offsetWidth > table.parentElement.clientWidth + 1;
      table.classList.remove("tight", "stacked");
      table.classList.toggle("tight", tooWide());
      if (tooWide()) table.classList.replace("tight", "stacked");
    }
    // The article's height changes too, as when a fold opens and shows a table.
    const resizing = new ResizeObserver(() => requestAnimationFrame(() => tables.forEach(fit)));
    if (tables.length) resizing.observe(article);
  }

  // A printed sentence may wrap. A printout in columns would be scrambled.
  function wrapSentences() {
    for (const output of all(".cell_output pre")) {
      output.classList.toggle("sentences", !/ {2}/.test(output.textContent));
    }
  }

  function enlargeFigures() {
    const dialog = document.body.appendChild(document.createElement("dialog"));
    dialog.className = "enlarged";
    dialog.ariaLabel = "Enlarged figure";
    dialog.innerHTML = '<button aria-label="Close">×</button><div tabindex="0"></div>';
    dialog.insertAdjacentHTML("beforeend", "<p>scroll for more</p>");
    const view = dialog.querySelector("div");
    view.addEventListener("scroll", () => mark(view), { passive: true });
    new ResizeObserver(() => mark(view)).observe(view);
    dialog.addEventListener("click", () => dialog.close());
    // Sphinx takes this key for itself.
    dialog.addEventListener("keydown", (event) => event.key === "Escape" && dialog.close());

    for (const figure of all("img")) {
      const enlarge = (event) => {
        event.preventDefault();
        const copy = Object.assign(new Image(), { src: figure.src, alt: figure.alt });
        // On a phone it is wider than the screen, and scrolls.
        copy.width = Math.min(2.2 * figure.width, Math.max(760, 0.95 * innerWidth));
        view.replaceChildren(copy);
        dialog.showModal();
        view.scrollTo(0, 0);
        mark(view);
      };
      // Sphinx links a figure with a set size to its file.
      const handle = figure.closest("a.image-reference") ?? figure;
      if (handle === figure && figure.closest("a")) continue;
      handle.tabIndex = 0;
      handle.classList.add("enlarges");
      handle.addEventListener("click", enlarge);
      handle.addEventListener("keydown", (event) => event.key === "Enter" && enlarge(event));

      // A phone has no cursor to say so. A slider's frames share one hint.
      const slider = figure.closest(".orthobook-slider");
      if (slider && figure.nextElementSibling.matches("img")) continue;
      const hint = Object.assign(document.createElement("span"), {
        className: "enlarge-hint",
        textContent: "tap the figure to enlarge it",
        ariaHidden: "true",
      });
      if (slider) slider.append(hint);
      else handle.after(hint);
    }
  }

  // On a phone the contents are a drawer, which would stay over the heading that was chosen.
  function closeDrawers() {
    for (const drawer of document.querySelectorAll("dialog[id$=sidebar-modal]")) {
      drawer.addEventListener("click", ({ target }) => target.closest("a[href]") && drawer.close());
    }
  }

  // Paper is white, and a solution can't be unfolded on it.
  function prepareForPaper() {
    const { dataset } = document.documentElement;
    let restore;
    addEventListener("beforeprint", () => {
      if (restore) return;
      const [theme, folds] = [dataset.theme, all("details:not(.hide, [open])")];
      dataset.theme = "light";
      for (const fold of folds) fold.open = true;
      restore = () => {
        dataset.theme = theme;
        for (const fold of folds) fold.open = false;
      };
    });
    addEventListener("afterprint", () => {
      restore?.();
      restore = undefined;
    });
  }

  wrapSentences();
  enlargeFigures();
  closeDrawers();
  prepareForPaper();
  // Formulas have no width until they are set.
  await new Promise((loaded) => addEventListener("load", loaded));
  await window.MathJax?.startup?.promise;
  fitTables();
  markHiddenEnds();
});
