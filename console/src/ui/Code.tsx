// Values and source text. All of it is drawn as text nodes, never as markup.

import { Check, Copy } from "lucide-react";
import { useState } from "react";
import { type Payloads, valuesOf } from "../api/types";
import { count } from "../lib/format";
import { pretty } from "../lib/json";

const SHOWN_CHARACTERS = 20_000;
const TOKEN = /("(?:[^"\\]|\\.)*":?|-?\d[\d.eE+-]*|true|false|null)/;

export function CopyButton({ text, label = "Copy" }: { text: string; label?: string }) {
  const [isCopied, setCopied] = useState(false);
  if (!isSecureContext) return null; // browsers offer no clipboard there
  return (
    <button
      type="button"
      className="icon-button"
      aria-label={label}
      title={label}
      onClick={() => navigator.clipboard.writeText(text).then(() => setCopied(true))}
      onBlur={() => setCopied(false)}
    >
      {isCopied ? <Check /> : <Copy />}
    </button>
  );
}

function coloured(json: string) {
  return json.split(TOKEN).map((part, n) => {
    if (n % 2 === 0) return part;
    const kind = part.endsWith(":") ? "key" : part.startsWith('"') ? "string" : "literal";
    return (
      <span key={n} className={`token-${kind}`}>
        {part}
      </span>
    );
  });
}

export function Code({ text, isJson }: { text: string; isJson?: boolean }) {
  const [isWhole, setWhole] = useState(false);
  const isLong = text.length > SHOWN_CHARACTERS;
  return (
    <div className="code">
      <pre>
        {isLong
          ? text.slice(0, isWhole ? undefined : SHOWN_CHARACTERS)
          : isJson
            ? coloured(text)
            : text}
        {isLong && !isWhole && (
          <button className="link" onClick={() => setWhole(true)}>
            … show all {count(text.length)} characters
          </button>
        )}
      </pre>
      <CopyButton text={text} />
    </div>
  );
}

export const Json = ({ value }: { value: unknown }) => <Code text={pretty(value)} isJson />;

interface ValuesProps {
  of?: Payloads;
  /** Of the parameters that they are for. */
  names?: string[];
  otherwise?: string;
}

export function Values({ of, names, otherwise = "None" }: ValuesProps) {
  const values = valuesOf(of);
  if (!values.length) return <p className="muted">{otherwise}</p>;
  const named = (value: unknown, n: number) =>
    (names?.[n] ? `${JSON.stringify(names[n])}: ` : "") + pretty(value);
  return <Code text={values.map(named).join(",\n")} isJson />;
}
