// Gives the page a key and a task for its python tool, and reports the tool's results.

import { all, field, frame, report, shows, type, until } from "./stage.js";

const press = async (text) =>
  (await until(text, () => all("button, label").find((e) => e.textContent === text))).click();

await report(async () => {
  const { server, key, link } = await (await fetch("/task.json")).json();
  await shows(".prompt", "<|start|>assistant");
  frame.contentWindow.location.hash = link;
  await shows(".banners", "You are viewing a shared link");
  (await field("#tab-run")).click();
  await press("On a server");
  await type(".backend input", server);
  await type(".backend input[type=password]", key);
  await press("Connect");
  await shows(".backend", "Connected to");
  const framesBeforeTheClick = all("iframe").length;
  const isWanted = (item) => item.textContent.startsWith("Run to the end");
  (await until("Run to the end", () => all(".menu :enabled").find(isWanted))).click();
  await shows(".run", "All done.");
  return { framesBeforeTheClick };
});
