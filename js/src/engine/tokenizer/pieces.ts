/**
 * A tokenizer's normalisers and pre-tokenizers, as the `tokenizers` library of Python runs them.
 * Tokenizers.js has its own, which differ outside ASCII: its `\w` ends a word at "é".
 */

/** One entry of a tokenizer.json, of version 1 or 2. */
// biome-ignore lint/suspicious/noExplicitAny: a wrong field fails, and the caller reports that.
export type Part = Record<string, any>;

export type Normaliser = (text: string) => string;
export type Splitter = (text: string) => string[];

export const SPACE = "\\p{White_Space}";
export const WORD = "\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}\\p{Join_Control}";
const PUNCTUATION = "\\p{P}!-/:-@\\[-`{-~";
const CHINESE =
  /[\u4e00-\u9fff\u3400-\u4dbf\u{20000}-\u{2a6df}\u{2a700}-\u{2b81f}\u{2b920}-\u{2ceaf}\uf900-\ufaff\u{2f800}-\u{2fa1f}]/gu;
const GPT2 = "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

export function unsupported(part: Part): Error {
  return new Error(`its part ${JSON.stringify(String(part.type).slice(0, 40))} is not supported`);
}

/** Each letter by itself, so a final sigma is not special. */
function lowercase(text: string): string {
  return text.replaceAll("Σ", "σ").toLowerCase();
}

function bert(part: Part): Normaliser {
  return (given) => {
    let text = given;
    if (part.clean_text) {
      text = text
        .replace(/(?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\ufffd]/gu, "")
        .replace(/\p{White_Space}/gu, " ");
    }
    if (part.handle_chinese_chars) text = text.replace(CHINESE, " $& ");
    if (part.strip_accents ?? part.lowercase) text = text.normalize("NFD").replace(/\p{Mn}/gu, "");
    return part.lowercase ? lowercase(text) : text;
  };
}

export function normaliser(part: Part | null | undefined): Normaliser {
  switch (part?.type) {
    case undefined:
      if (part) throw unsupported(part);
      return (text) => text;
    case "Sequence": {
      const steps: Normaliser[] = part?.normalizers.map(normaliser);
      return (text) => steps.reduce((done, step) => step(done), text);
    }
    case "BertNormalizer":
      return bert(part as Part);
    case "Lowercase":
      return lowercase;
    case "StripAccents":
      return (text) => text.replace(/\p{M}/gu, "");
    case "NFC":
    case "NFD":
    case "NFKC":
    case "NFKD":
      return (text) => text.normalize(part?.type);
    default:
      throw unsupported(part as Part);
  }
}

function matching(pattern: string): Splitter {
  // JavaScript's `\s` has U+FEFF and lacks U+0085.
  const exact = pattern.replaceAll("\\s", SPACE).replaceAll("\\S", `[^${SPACE}]`);
  const compiled = new RegExp(exact, "gu");
  return (text) => text.match(compiled) ?? [];
}

export function splitter(part: Part | null | undefined): Splitter {
  if (!part) return (text) => [text];
  switch (part.type) {
    case "BertPreTokenizer":
      return matching(`[^\\s${PUNCTUATION}]+|[${PUNCTUATION}]`);
    case "Whitespace":
      return matching(`[${WORD}]+|[^${WORD}\\s]+`);
    case "WhitespaceSplit":
      return matching("\\S+");
    case "ByteLevel": {
      const split = part.use_regex === false ? splitter(null) : matching(GPT2);
      return (text) => split(part.add_prefix_space && !text.startsWith(" ") ? ` ${text}` : text);
    }
    case "Split":
      // Version 2 writes ByteLevel so. Any other pattern could mean something else here.
      if (
        part.pattern.Regex?.pattern !== GPT2 ||
        part.invert ||
        (part.behavior ?? "Isolated") !== "Isolated"
      ) {
        throw unsupported(part);
      }
      return matching(GPT2);
    default:
      throw unsupported(part);
  }
}
