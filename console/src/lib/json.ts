// JSON without rounding: a 64-bit id in a payload must be shown, and sent, digit for digit.

const exact = JSON as {
  rawJSON?: (text: string) => unknown;
  parse(text: string, revive: (key: string, value: unknown, at?: Source) => unknown): unknown;
};
type Source = { source?: string };

function parse(text: string, isKept: (value: number) => boolean): unknown {
  return exact.parse(text, (_, value, at) =>
    typeof value === "number" && isKept(value) && at?.source && exact.rawJSON
      ? exact.rawJSON(at.source)
      : value,
  );
}

export const parseExactly = (text: string): unknown =>
  /\d{16}/.test(text)
    ? parse(text, (value) => Math.abs(value) > Number.MAX_SAFE_INTEGER)
    : JSON.parse(text);

/** JSON values with commas between them, as a user types a call's arguments. */
export function parseArguments(text: string, label: string): unknown[] {
  try {
    return parse(`[${text.trim()}]`, () => true) as unknown[];
  } catch (error) {
    const why = (error as Error).message;
    throw new Error(`${label} must be JSON, with text in double quotes. ${why}`);
  }
}

export const pretty = (value: unknown) => JSON.stringify(value, null, 2) ?? "";

export function download(name: string, text: string, type = "application/json") {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type }));
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}
