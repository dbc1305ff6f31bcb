// From a command to ids, and from tokens to text, as WordProcessor in processing.py does it.
// tests/test_static_space.py holds the two to each other.

import { InputError } from "./parts.js";

export const quoted = (word) => (/^[^"]*'[^"]*$/.test(word) ? `"${word}"` : `'${word}'`);

const lower = (text) => Array.from(text, (letter) => letter.toLowerCase()).join("");

// Python's casefold, which JavaScript lacks. It keeps the dotless i apart from i.
const fold = (word) =>
  Array.from(lower(word.normalize("NFC")), (c) => (c === "ı" ? c : lower(c.toUpperCase()))).join("");

/** A regular expression in Oniguruma's dialect, which the tokenizer is written in. */
class Pattern {
  constructor(source) {
    this.scanner = onig.createOnigScanner([source]);
  }

  spans(text) {
    const spans = [];
    const string = onig.createOnigString(text);
    for (let from = 0; from <= text.length; ) {
      const match = this.scanner.findNextMatchSync(string, from);
      if (!match) break;
      const { start, end } = match.captureIndices[0];
      spans.push([start, end]);
      from = end > start ? end : end + (text.codePointAt(end) > 0xffff ? 2 : 1);
    }
    string.dispose();
    return spans;
  }

  replace(text, content) {
    const spans = this.spans(text);
    const ends = [0, ...spans.map(([, end]) => end)];
    return ends.map((end, index) => text.slice(end, spans[index]?.[0])).join(content);
  }
}

const compile = (rules) => rules.map(([where, content]) => [new Pattern(where), content]);
const rewrite = (text, rules) => rules.reduce((now, [at, content]) => at.replace(now, content), text);

function grouped(pairs) {
  const groups = new Map();
  for (const [key, value] of pairs) groups.set(key, [...(groups.get(key) ?? []), value]);
  return groups;
}

/** The letters that two words share: their longest common run, then the same on either side. */
function shared(a, b) {
  let [size, atA, atB] = [0, 0, 0];
  for (let i = 0; i < a.length; i++) {
    for (let j = 0; j < b.length; j++) {
      let run = 0;
      while (i + run < a.length && a[i + run] === b[j + run]) run++;
      if (run > size) [size, atA, atB] = [run, i, j];
    }
  }
  if (!size) return 0;
  const before = shared(a.slice(0, atA), b.slice(0, atB));
  return before + size + shared(a.slice(atA + size), b.slice(atB + size));
}

function nearest(word, known) {
  const letters = [...word];
  const likeness = (other) => shared(other, letters) / (other.length + letters.length);
  return Array.from(known, (other) => [likeness([...other]), other])
    .sort(([x, a], [y, b]) => y - x || (a < b ? 1 : -1))
    .slice(0, 3)
    .map(([, other]) => other);
}

export class Spelling {
  constructor(settings) {
    this.settings = settings;
    this.ids = new Map(settings.words);
    const words = [...this.ids.keys()];
    this.byFolded = grouped(words.map((word) => [fold(word), word]));
    const phrases = words.filter((word) => word.includes(" "));
    this.phrases = grouped(phrases.flatMap((all) => fold(all).split(" ").map((w) => [w, all])));
    this.token = new Pattern(settings.token);
    this.rewrites = compile(settings.rewrites);
    this.spacing = compile(settings.spacing);
  }

  /** A command's words, as the model knows them. */
  read(command) {
    const words = this.split(command);
    const limit = this.settings.max_words;
    if (!words.length) throw new InputError("The command is empty.");
    if (words.length > limit) {
      throw new InputError(`The command has ${words.length} words; the limit is ${limit}.`);
    }
    // Blame a misspelt word before the rest of its phrase.
    for (const word of words) if (!this.phrases.has(fold(word))) this.respell(word);
    return words.map((word) => this.respell(word));
  }

  encode(words) {
    return [...words.map((word) => this.ids.get(word)), this.settings.end_id];
  }

  text(tokens) {
    return rewrite(tokens.join(" "), this.spacing);
  }

  split(text) {
    const words = this.tokens(text);
    const plain = words.flatMap((word) => this.unmarked(word));
    const isSame = JSON.stringify(plain) === JSON.stringify(words);
    return plain.length && !isSame ? this.tokens(plain.join(" ")) : words;
  }

  tokens(typed) {
    const { is_written, is_lowered } = this.settings;
    const spaces = is_written ? /\p{White_Space}+/u : /[\p{White_Space}\x1c-\x1f]+/u;
    let text = typed.replace(/\p{Surrogate}/gu, "?");
    text = (is_written ? text.normalize("NFC") : text).split(spaces).filter(Boolean).join(" ");
    text = rewrite(is_lowered ? lower(text) : text, this.rewrites);
    return this.token.spans(text).map((span) => text.slice(...span)).filter(Boolean);
  }

  /** Take the quotes and stops off an unknown word, and keep those that are words here. */
  unmarked(word) {
    if (this.byFolded.has(fold(word))) return [word];
    const { quotes, stops } = this.settings;
    let [start, end] = [0, word.length];
    while (start < end && quotes.includes(word[start])) start++;
    while (start < end && (quotes + stops).includes(word[end - 1])) end--;
    const known = (marks) => [...marks].filter((mark) => this.ids.has(mark));
    const core = start < end ? [word.slice(start, end)] : [];
    return [...known(word.slice(0, start)), ...core, ...known(word.slice(end))];
  }

  respell(word) {
    const exact = [word, word.normalize("NFC")].find((form) => this.ids.has(form));
    const matches = exact ? [exact] : this.byFolded.get(fold(word));
    if (matches?.length === 1) return matches[0];
    if (!matches && this.phrases.has(fold(word))) {
      const phrases = this.phrases.get(fold(word)).slice(0, 3).map(quoted).join(" or ");
      throw new InputError(`The model knows ${quoted(word)} only as a part of ${phrases}.`);
    }
    const known = new Set([...this.phrases.keys(), ...this.byFolded.keys()]);
    const near = matches ?? nearest(fold(word), known).map((w) => this.byFolded.get(w)?.[0] ?? w);
    throw new InputError(
      `The model never saw the word ${quoted(word)} in a command. ` +
        `Nearest known words: ${near.join(", ")}.`,
    );
  }
}
