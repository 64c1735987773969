// The page's main path.

import { all, field, frame, report, shows, textOf, type, until } from "./stage.js";

function isClipped(input) {
  input.scrollLeft = 1000;
  return input.scrollLeft > 1;
}

async function play() {
  await shows(".prompt", "<|start|>assistant");
  await type("[aria-label='Text of message 3']", "Typed elsewhere 🦊");
  await shows(".prompt", "Typed elsewhere 🦊");
  const prompt = textOf(".prompt");
  const clippedFields = all(".chip input").filter(isClipped).map(({ value }) => value);

  (await field("#tab-parse")).click();
  await type("[aria-label='Model output']", "<|channel|>final?<|message|>Mended.<|return|>");
  await shows(".reply-text", "Mended.");
  await shows("[role=tabpanel]", "1 repair");

  (await field("#tab-run")).click();
  await type("[list=models]", `${location.origin}/models/tiny`);
  (await field(".masthead .primary")).click();
  await shows(".run", "Finished");
  const answer = textOf(".run .reply-text");

  (await field("[aria-label=Share]")).click();
  const link = (await field("[aria-label='Share link']")).value;
  frame.src = link;
  await shows(".banners", "You are viewing a shared link");

  (await field("[aria-label='Edit as'] label:last-child input")).click();
  const editor = await field(".json-view .editor");
  await until("the JSON editor", () => editor.shadowRoot?.textContent.includes('"messages"'));
  return { prompt, clippedFields, answer, link, ...(await visitAgain()) };
}

async function visitAgain() {
  const isSnapshot = (name) => name.startsWith("harmony-snapshot");
  const stored = async () => (await caches.open((await caches.keys()).find(isSnapshot) ?? "")).keys();
  for (const deadline = Date.now() + 90_000; !(await stored()).length; ) {
    if (Date.now() > deadline) throw new Error("No snapshot was stored.");
    await new Promise((done) => setTimeout(done, 100));
  }
  // Without the library's wheel, only the snapshot can start Python.
  for (const name of await caches.keys()) {
    const cache = await caches.open(name);
    for (const key of await cache.keys()) {
      if (key.url.endsWith(".whl")) await cache.put(key, new Response("", { status: 404 }));
    }
  }
  await new Promise((done) => {
    frame.onload = done;
    frame.contentWindow.location.reload();
  });
  (await field("[aria-label='Edit as'] label:first-child input")).click();
  await type("[aria-label='Text of message 3']", "Back elsewhere");
  (await field("#tab-prompt")).click();
  await shows(".prompt", "Back elsewhere");
  return { laterPrompt: textOf(".prompt") };
}

await report(play);
