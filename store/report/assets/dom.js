// Builds elements. Strings only ever become text nodes.

const byId = (id) => document.getElementById(id);

// Control codes and the characters that reorder text are shown, and not obeyed.
const HIDDEN = /\r(?!\n)|[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

function visible(text) {
  return text.toWellFormed().replace(HIDDEN, (character) => {
    const code = character.charCodeAt(0);
    return code < 32 ? String.fromCharCode(0x2400 + code) : `\\u${code.toString(16).padStart(4, "0")}`;
  });
}

function fill(node, ...children) {
  const present = children.flat(2).filter(Boolean);
  node.replaceChildren();
  for (const child of present) node.append(child instanceof Node ? child : visible(String(child)));
  return node;
}

function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  return fill(node, ...children);
}

function button(className, action, ...children) {
  return Object.assign(el("button", className, ...children), { type: "button", onclick: action });
}

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return fill(node, ...children);
}

function highlighted(text, pattern) {
  // The pattern has one group, so every second piece is a match.
  return pattern ? text.split(pattern).map((piece, n) => (n % 2 ? el("mark", "", piece) : piece)) : text;
}

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const whole = new Intl.NumberFormat("en-US").format;
const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const short = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 }).format;
const percent = (part, total) => `${Math.round((100 * part) / (total || 1))}%`;
const sentence = (...pieces) => pieces.filter(Boolean).join(" \u00b7 ");

const dated = (options) => new Intl.DateTimeFormat(undefined, options).format;
const [HOUR, DAY, MOMENT] = [{ timeStyle: "short" }, { month: "short", day: "numeric" }, { dateStyle: "medium", timeStyle: "short" }].map(dated);

/** How to tell apart the times of the events between these two. */
const clock = (first, last) => (Math.abs(last.time - first.time) < 864e5 ? HOUR : DAY);

// A damaged event may have no time, or one that no date can hold.
const when = (time, format = MOMENT) => (time && new Date(time).getTime() ? format(time) : "");
