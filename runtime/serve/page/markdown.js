// The Markdown that models write, as DOM nodes. HTML stays text, and an image becomes a link, so nothing is fetched.
import { element } from "./dom.js";

const MAX_DEPTH = 12;

const FENCE = /^(\s*)(`{3,}(?!.*`)|~{3,})\s*(\S*)/;
const HEADING = /^ {0,3}(#{1,6})\s(.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[ |:-]+$/;

// Spans have a longest length, so that marks which are never closed cost little.
const INLINE = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<!`)(?<ticks>`{1,8})(?<code>[^`].{0,999}?)(?<!`)\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]\n]{1,300})\]\((?<target>(?:[^\s()]|\([^\s()]{0,99}\)){1,999})\)/,
    /(?<url>https?:\/\/[^\s<>()]{0,999}[^\s<>().,;:!?'"*`])/,
    /\*\*(?=\S)(?<strong>.{1,999}?)(?<=\S)\*\*(?!\*)/,
    /~~(?=\S)(?<del>.{1,999}?)(?<=\S)~~/,
    /\*(?=[^\s*])(?<em>.{1,999}?)(?<=[^\s*])\*(?!\*)/,
    /(?<!\w)_(?=[^\s_])(?<underscored>.{1,999}?)(?<=[^\s_])_(?!\w)/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

export const renderMarkdown = (text) => blocks(text.split(/\r?\n/), 0);

function link(target, children) {
  return element("a", { href: target, title: target, target: "_blank", rel: "noopener noreferrer" }, children);
}

function span(match, depth) {
  const { escaped, code, label, target, url, strong, del, em, underscored } = match.groups;
  if (escaped) return escaped;
  if (code) return element("code", {}, [code]);
  if (url) return link(url, [url]);
  if (label) return /^(https?:\/\/|mailto:)/i.test(target) ? link(target, inline(label, depth)) : match[0];
  return element(strong ? "strong" : del ? "del" : "em", {}, inline(strong ?? del ?? em ?? underscored, depth));
}

function inline(text, depth = 0) {
  if (depth > MAX_DEPTH) return [text];
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(INLINE)) {
    nodes.push(text.slice(end, match.index), span(match, depth + 1));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

const indentOf = (line) => line.search(/[^ ]|$/);
const outdent = (line, width) => line.slice(Math.min(width, indentOf(line)));

// The first line from `start` on that does not belong.
function endOf(lines, start, belongs) {
  let end = start;
  while (end < lines.length && belongs(lines[end], end)) end++;
  return end;
}

// Each reader returns its node and the line after it.

function readCode(lines, start) {
  const [, indent, fence, language] = FENCE.exec(lines[start]);
  const closes = (line) => line.trim().startsWith(fence) && !line.trim().replaceAll(fence[0], "");
  const end = endOf(lines, start + 1, (line) => !closes(line));
  const code = lines.slice(start + 1, end).map((line) => outdent(line, indent.length));
  const caption = [element("span", {}, [language]), element("button", { className: "copy" }, ["Copy"])];
  const body = element("pre", {}, [element("code", {}, [code.join("\n")])]);
  return [element("figure", {}, [element("figcaption", {}, caption), body]), end + 1];
}

function readHeading(lines, start) {
  const [, marks, text] = HEADING.exec(lines[start]);
  return [element(`h${marks.length}`, {}, inline(text.trim())), start + 1];
}

const readRule = (lines, start) => [element("hr"), start + 1];

function readQuote(lines, start, depth) {
  const end = endOf(lines, start, (line) => QUOTE.test(line));
  const inner = lines.slice(start, end).map((line) => line.replace(QUOTE, ""));
  return [element("blockquote", {}, blocks(inner, depth + 1)), end];
}

function readList(lines, start, depth) {
  const [, indent, number] = ITEM.exec(lines[start]);
  const list = number ? element("ol", { start: Number(number) }) : element("ul");
  let next = start;
  for (let item; (item = ITEM.exec(lines[next] ?? "")) && !item[2] === !number; ) {
    const end = endOf(lines, next + 1, (line) => !line.trim() || indentOf(line) > indent.length + 1);
    const rest = lines.slice(next + 1, end).map((line) => outdent(line, item[0].length));
    list.append(element("li", {}, blocks([lines[next].slice(item[0].length), ...rest], depth + 1)));
    next = end;
  }
  return [list, next];
}

function readTable(lines, start) {
  const cells = (line) => line.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/);
  const row = (line, tag) => element("tr", {}, cells(line).map((cell) => element(tag, {}, inline(cell.trim()))));
  const end = endOf(lines, start + 2, (line) => line.includes("|"));
  const body = lines.slice(start + 2, end).map((line) => row(line, "td"));
  return [element("table", {}, [row(lines[start], "th"), ...body]), end];
}

function readParagraph(lines, start) {
  const end = endOf(lines, start + 1, (line, index) => line.trim() && readerAt(lines, index) === readParagraph);
  return [element("p", {}, inline(lines.slice(start, end).join("\n").trim())), end];
}

function readerAt(lines, index) {
  const line = lines[index];
  if (FENCE.test(line)) return readCode;
  if (HEADING.test(line)) return readHeading;
  if (RULE.test(line)) return readRule;
  if (QUOTE.test(line)) return readQuote;
  if (ITEM.test(line)) return readList;
  return line.includes("|") && TABLE_RULE.test(lines[index + 1] ?? "") ? readTable : readParagraph;
}

function blocks(lines, depth) {
  if (depth > MAX_DEPTH) return [element("p", {}, [lines.join("\n")])];
  const nodes = [];
  for (let next = 0; (next = endOf(lines, next, (line) => !line.trim())) < lines.length; ) {
    const [node, end] = readerAt(lines, next)(lines, next, depth);
    nodes.push(node);
    next = end;
  }
  return nodes;
}
