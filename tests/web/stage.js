// For scripts that play on the page in an iframe. See other_browsers.py.

export const frame = document.querySelector("iframe");
export const all = (selector) => [...frame.contentDocument.querySelectorAll(selector)];
export const textOf = (selector) => all(selector).map((element) => element.textContent).join("");

export async function until(what, find) {
  for (const deadline = Date.now() + 90_000; Date.now() < deadline; ) {
    const found = find();
    if (found) return found;
    await new Promise((done) => setTimeout(done, 50));
  }
  throw new Error(`Waited in vain for ${what}. The page says: ${textOf("body")}`);
}

export const shows = (selector, text) => until(text, () => textOf(selector).includes(text));
export const field = (selector) => until(selector, () => all(selector)[0]);

export async function type(selector, value) {
  const box = Object.assign(await field(selector), { value });
  box.dispatchEvent(new Event("input", { bubbles: true }));
}

export async function report(play) {
  const result = await play().catch((error) => ({ error: String(error) }));
  await fetch("/result", { method: "POST", body: JSON.stringify(result) });
}
