// Markdown as elements, never as HTML: a tag in a message stays text, and no image is fetched.

import { Marked, type MarkedToken, type Token, type TokenizerExtension } from "marked";
import { h, type ComponentChildren } from "preact";
import { useEffect, useMemo, useRef } from "preact/hooks";

type Formula = { type: "formula"; raw: string; tex: string; isDisplay: boolean };

// A lone dollar sign opens a formula only as Pandoc has it, so that prices stay prices.
const FORMULA =
  /^(?:\$\$([^]+?)\$\$|\\\[([^]+?)\\\]|\\\(([^]+?)\\\)|\$(?!\s)([^$\n]+)(?<!\s)\$(?!\d))/;

const formulas = (level: "block" | "inline"): TokenizerExtension => ({
  name: "formula",
  level,
  start: level === "inline" ? (text) => /\$|\\[[(]/.exec(text)?.index : undefined,
  tokenizer(text): Formula | undefined {
    const [raw, dollars, brackets, ...inline] = FORMULA.exec(text) ?? [];
    const display = dollars ?? brackets;
    if (!raw || (level === "block" && !display)) return undefined;
    return { type: "formula", raw, tex: display ?? inline.join(""), isDisplay: !!display };
  },
});

const reader = new Marked({ breaks: true, extensions: [formulas("block"), formulas("inline")] });

export function Markdown({ text }: { text: string }) {
  const drawn = useMemo(() => {
    try {
      return drawAll(reader.lexer(text));
    } catch {
      return <p class="plain">{text}</p>; // It nests too deeply.
    }
  }, [text]);
  return <div class="markdown">{drawn}</div>;
}

const drawAll = (tokens: Token[]) => tokens.map((token) => draw(token as MarkedToken | Formula));

function draw(token: MarkedToken | Formula): ComponentChildren {
  switch (token.type) {
    case "space":
      return null;
    case "text":
      return token.tokens ? drawAll(token.tokens) : token.text;
    case "escape":
      return token.text;
    case "paragraph":
      return <p>{drawAll(token.tokens)}</p>;
    case "heading":
      return <p class="heading">{drawAll(token.tokens)}</p>;
    case "strong":
    case "em":
    case "del":
    case "blockquote":
      return h(token.type, null, drawAll(token.tokens));
    case "br":
    case "hr":
      return h(token.type, null);
    case "codespan":
      return <code>{token.text}</code>;
    case "code":
      return <pre class="code">{token.text}</pre>;
    case "list": {
      const items = token.items.map((item) => <li>{drawAll(item.tokens)}</li>);
      return token.ordered ? <ol start={Number(token.start)}>{items}</ol> : <ul>{items}</ul>;
    }
    case "table":
      return (
        <table>
          {[token.header, ...token.rows].map((cells, at) => (
            <tr>{cells.map((cell) => h(at ? "td" : "th", null, drawAll(cell.tokens)))}</tr>
          ))}
        </table>
      );
    case "link":
      if (!/^https?:\/\//i.test(token.href)) return token.raw;
      return (
        <a href={token.href} title={token.href} target="_blank" rel="noopener noreferrer">
          {drawAll(token.tokens)}
        </a>
      );
    case "formula":
      return <Math key={token.raw} {...token} />;
    default:
      return <span class="plain">{token.raw}</span>;
  }
}

/** MathML, which browsers draw with no font or style sheet of KaTeX's. */
function Math({ raw, tex, isDisplay }: Formula) {
  const ref = useRef<HTMLSpanElement>(null);
  useEffect(() => {
    const element = ref.current as HTMLElement;
    const spell = () => (element.textContent = raw);
    const settings = { output: "mathml", strict: "ignore", maxSize: 20 } as const;
    spell();
    import("katex")
      .then((katex) => katex.default.render(tex, element, { ...settings, displayMode: isDisplay }))
      .catch(spell);
  }, []);
  return <span ref={ref} class={isDisplay ? "formula" : undefined} />;
}
