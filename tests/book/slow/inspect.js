// What is wrong with the page as it is now drawn: a list of sentences, empty for a sound page.
() => {
  const article = document.querySelector("article");
  const all = (selector) => [...article.querySelectorAll(selector)];
  const faults = [];
  const report = (fault, text) => faults.push(`${fault}: ${text.trim().slice(0, 80)}`);

  for (const formula of all(".math:not(:has(mjx-container))")) report("raw TeX", formula.textContent);
  // MathJax draws an unknown macro in red, and raises nothing.
  for (const error of all("mjx-merror, mtext[mathcolor=red]")) report("TeX error", error.textContent);

  const prose = document.body.cloneNode(true);
  // A field list sets its arguments in bold, and one may be called **settings.
  const code = "pre, code, .sig, .field-list strong, script, style, mjx-container";
  for (const other of prose.querySelectorAll(code)) other.remove();
  for (const [found] of prose.textContent.matchAll(/(\$\S|\$\$|\\[a-zA-Z(\[]).*/g)) report("raw TeX", found);
  for (const [found] of prose.textContent.matchAll(/(`|\*\*\w|\]\(\S+\)|:::).*/g)) report("raw Markdown", found);

  for (const image of all("img")) {
    if (!image.alt || image.alt.includes("_images/")) report("no alternative text", image.src);
    if (!image.naturalWidth) report("broken image", image.src);
    const stretch = (image.width * image.naturalHeight) / (image.height * image.naturalWidth);
    if (image.checkVisibility() && Math.abs(stretch - 1) > 0.03) report("squeezed image", image.alt);
  }

  // The theme clips the page, so a thing can be cut off without making it scroll.
  const { scrollWidth, clientWidth } = document.documentElement;
  if (scrollWidth > clientWidth) report("too wide", "the page scrolls sideways");
  const visit = (element) => {
    if (element.getBoundingClientRect().right > clientWidth + 1) {
      report("too wide", element.textContent || element.outerHTML);
    } else if (!element.matches("mjx-container") && !/auto|scroll/.test(getComputedStyle(element).overflowX)) {
      [...element.children].forEach(visit);
    }
  };
  [...article.children].forEach(visit);

  // On a narrow screen a box may scroll, if it shows that it does. Code on a desktop may not, and
  // on paper nothing may.
  const onPaper = matchMedia("print").matches;
  for (const box of all(":not(mjx-container *, pre *, .headerlink, input)")) {
    if (box.scrollWidth <= box.clientWidth + 2 || !box.checkVisibility()) continue;
    const { overflowX, boxShadow } = getComputedStyle(box);
    if (overflowX === "visible") continue;
    if (onPaper || overflowX === "hidden") report("cut off", box.textContent);
    else if (box.querySelector("table")) report("table scrolls", box.textContent);
    else if (box.matches("pre") && innerWidth >= 1280) report("code scrolls", box.textContent);
    else if (!box.matches(".more-right") || boxShadow === "none") report("no cue", box.textContent);
  }
  for (const formula of all(".math.scrolls mjx-math")) {
    const room = formula.closest(".math").clientWidth;
    if (formula.checkVisibility() && formula.offsetWidth < room - 4) report("needless cue", formula.textContent);
  }

  const lightness = (colour) => colour.match(/[\d.]+/g).slice(0, 3).reduce((sum, part) => sum + part / 765, 0);
  const behind = (element) => {
    if (onPaper || !element) return "rgb(255, 255, 255)";
    const colour = getComputedStyle(element).backgroundColor;
    return colour.startsWith("rgba") ? behind(element.parentElement) : colour;
  };
  for (const text of all("p, pre, th, td").filter((text) => text.checkVisibility())) {
    const style = getComputedStyle(text);
    if (Math.abs(lightness(style.color) - lightness(behind(text))) < 0.4) report("pale text", text.textContent);
    if (text.matches("th, td") && parseFloat(style.paddingLeft) < 5) report("crowded cell", text.textContent);
  }
  for (const bar of all("details.hide:not([open])")) {
    if (bar.offsetHeight > 32 || behind(bar) !== behind(article)) report("loud fold", bar.textContent);
  }
  return faults;
}
