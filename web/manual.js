// Writes docs/ as the site's manual: plain pages, with no script.

import fs from "node:fs";
import path from "node:path";
import { Marked } from "marked";

/** The contents, by page. Any page that is not named here comes last. */
const SECTIONS = {
  "In the browser": ["playground", "running", "tools", "logs", "notebooks", "hosting"],
  Guides: ["debugging", "agents", "servers", "worker", "evaluation", "training", "library"],
};
const POLICY = "default-src 'none'; style-src 'self'; font-src 'self'; img-src 'self'";
const FINDING_CODE = /^[a-z]+(-[a-z*]+)+$/;

const escaped = (text) => text.replace(/[&<>"]/g, (sign) => `&#${sign.charCodeAt(0)};`);

/** As GitHub makes them, so that one link works in both places. */
const anchorOf = (heading) =>
  heading
    .toLowerCase()
    .replace(/[^\p{L}\p{N} _-]/gu, "")
    .replaceAll(" ", "-");

function readPage(name, markdown, names) {
  const page = { name, title: name, codes: [] };
  const renderer = {
    heading({ tokens, text, depth }) {
      const html = this.parser.parseInline(tokens);
      if (depth === 1) page.title = html;
      return `<h${depth} id="${anchorOf(text)}">${html}</h${depth}>\n`;
    },
    link({ href, tokens }) {
      const html = this.parser.parseInline(tokens);
      const [, file, anchor = ""] = /^(.*?)(#.*)?$/.exec(href);
      const other = file.replace(/\.md$/, "");
      if (names.includes(other)) return `<a href="${other}.html${escaped(anchor)}">${html}</a>`;
      // The rest of the repository is not on the site.
      return !file || URL.canParse(href) ? `<a href="${escaped(href)}">${html}</a>` : html;
    },
    codespan({ text, id }) {
      return id ? `<code id="${id}">${escaped(text)}</code>` : false;
    },
  };
  function walkTokens(token) {
    if (token.type !== "table") return;
    for (const part of token.rows.flatMap(([first]) => first.tokens)) {
      const isCode = part.type === "codespan" && FINDING_CODE.test(part.text);
      if (!isCode || page.codes.includes(part.text)) continue;
      part.id = `code-${part.text}`;
      page.codes.push(part.text);
    }
  }
  // What scrolls sideways must be within the keyboard's reach.
  page.html = new Marked({ renderer, walkTokens })
    .parse(markdown)
    .replace(/<(pre|table)>/g, '<$1 tabindex="0">');
  return page;
}

function contents(pages, shown) {
  const named = Object.values(SECTIONS).flat();
  const others = pages.map(({ name }) => name).filter((name) => !named.includes(name));
  const item = ({ name, title }) =>
    `<li><a href="${name}.html"${name === shown ? ' aria-current="page"' : ""}>${title}</a></li>`;
  const sections = Object.entries({ ...SECTIONS, Reference: others }).map(([heading, names]) => {
    const listed = names.flatMap((name) => pages.filter((page) => page.name === name));
    return `<h2>${heading}</h2><ul>${listed.map(item).join("")}</ul>`;
  });
  return sections.join("\n");
}

function wholePage(title, body, { styles, logo }) {
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>${title.replace(/<[^>]*>/g, "")} · harmony</title>
<link rel="icon" href="../${logo}">
<link rel="stylesheet" href="../${styles}">
<header>
<a href="index.html"><img src="../${logo}" alt="" width="26" height="26"><b>harmony</b> manual</a>
<a href="../index.html">Playground</a>
</header>
${body}
</html>
`;
}

/** The pages of a folder of Markdown. `codes` has the page that explains each finding's code. */
export function readManual(docs) {
  const files = fs.readdirSync(docs).sort();
  const names = files.filter((file) => file.endsWith(".md")).map((file) => file.slice(0, -3));
  const textOf = (name) => fs.readFileSync(path.join(docs, `${name}.md`), "utf8");
  const pages = names.map((name) => readPage(name, textOf(name), names));
  const codes = Object.fromEntries(pages.flatMap(({ name, codes }) => codes.map((c) => [c, name])));
  const pictures = files.filter((file) => file.endsWith(".png")).map((f) => path.join(docs, f));
  return { pages, codes, pictures };
}

/** `assets` has the paths, in the site, of the `styles` and the `logo`. */
export function writeManual({ pages, pictures }, folder, assets) {
  fs.mkdirSync(folder);
  const write = (name, title, body) =>
    fs.writeFileSync(path.join(folder, `${name}.html`), wholePage(title, body, assets));
  for (const { name, title, html } of pages) {
    const nav = `<nav aria-label="Contents">${contents(pages, name)}</nav>`;
    write(name, title, `<main>${html}</main>\n${nav}`);
  }
  const opening = `<h1>The manual</h1>
<p>Harmony is the chat format of the gpt-oss models. If it is new to you, start with
<a href="debugging.html">Debug a prompt</a>.</p>`;
  write("index", "Manual", `<main>${opening}${contents(pages)}</main>`);
  for (const file of pictures) fs.copyFileSync(file, path.join(folder, path.basename(file)));
}
