// Goes into index.html itself, as it must work when the script or the styles do not arrive.

addEventListener("error", (event) => {
  // Firefox runs a script that was cut short.
  const target = event.error instanceof SyntaxError && !document.body.ariaBusy
    ? document.querySelector("script[src]") : event.target;
  const attribute = { SCRIPT: "src", LINK: "href" }[target.tagName];
  if (!attribute) return;
  const address = new URL(target[attribute]), tries = Number(address.search.slice(1)) + 1;
  const again = document.createElement(target.tagName);
  for (const { name, value } of target.attributes) again.setAttribute(name, value);
  again[attribute] = `${address.pathname}?${tries}`; // A module that failed is not asked for again.
  setTimeout(() => target.replaceWith(again), Math.min(300 * tries ** 2, 10_000));
}, true);
