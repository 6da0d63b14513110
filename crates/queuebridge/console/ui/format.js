// Numbers, times and JSON, for people.

const WHOLE = new Intl.NumberFormat("en");
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const SPANS = /** @type {const} */ ([
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
]);
/** Deeper levels are not indented further, so the text grows in step with its input. */
const INDENT_LEVELS_MAX = 20;

/** @param {number} value */
export const count = (value) => WHOLE.format(value);

/** @param {number} value */
export const compact = (value) => COMPACT.format(value);

/** @param {number} value @param {string} one @param {string} [many] */
export const plural = (value, one, many = `${one}s`) => `${count(value)} ${value === 1 ? one : many}`;

/** @param {number} perMinute */
export const rate = (perMinute) =>
  perMinute < 600 ? `${compact(Math.ceil(perMinute))}/min` : `${compact(Math.round(perMinute / 60))}/s`;

/** In its two largest units. @param {number} seconds */
export function duration(seconds) {
  const first = SPANS.findIndex(([, size]) => seconds >= size);
  if (first < 0) return "0 s";
  const parts = SPANS.slice(first, first + 2).map(([unit, size], index) => {
    const amount = Math.floor((index ? seconds % SPANS[first][1] : seconds) / size);
    return amount ? `${amount} ${unit}` : "";
  });
  return parts.join(" ").trim();
}

/** @param {string | number} time */
export const timeOfDay = (time) => new Date(time).toLocaleTimeString("en-GB");

/** @param {string | number} time */
export const dateAndTime = (time) =>
  `${new Date(time).toLocaleDateString("en-GB", { day: "numeric", month: "short" })}, ${timeOfDay(time)}`;

/** @param {string} text @returns {any} Nothing unless it is JSON. */
export function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/**
 * The tokens of JSON text with line breaks between them. Parsing and printing would round large numbers.
 * @param {string} json
 */
export function* layOutJson(json) {
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, INDENT_LEVELS_MAX))}`;
  const shortList = /\[(?:"[^"\\]{0,60}"|[\w.+-]{0,30})\]/;
  const tokens = new RegExp(`${/"[^"\\]*(?:\\.[^"\\]*)*"/.source}|${shortList.source}|\\{\\}|[\\w.+-]+|\\S`, "g");
  for (const [token] of minified(json).matchAll(tokens)) {
    if (token === "{" || token === "[") {
      depth++;
      yield token + newLine();
    } else if (token === "}" || token === "]") {
      depth--;
      yield newLine() + token;
    } else if (token.startsWith("[")) {
      yield* ["[", token.slice(1, -1), "]"];
    } else {
      yield token === "," ? token + newLine() : token === ":" ? ": " : token;
    }
  }
}

/** Text that is not JSON stays as it is. @param {string} [text] */
export const pretty = (text = "") => (parseJson(text) === undefined ? text : [...layOutJson(text)].join(""));

/** Without the white space between tokens, which counts against AWS's limits. @param {string} text */
export const minified = (text) =>
  parseJson(text) === undefined ? text : text.replace(/("[^"\\]*(?:\\.[^"\\]*)*")|\s+/g, "$1");
