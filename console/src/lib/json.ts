// JSON without rounding: a user's 100.0, or 64-bit id, must be shown and sent digit for digit.

const exact = JSON as {
  rawJSON?: (text: string) => unknown;
  isRawJSON?: (value: unknown) => value is { rawJSON: string };
  parse(text: string, revive: (key: string, value: unknown, at?: Source) => unknown): unknown;
};
type Source = { source?: string };

/** The fields that hold users' values. Elsewhere numbers are the API's, and are computed with. */
const VALUE_FIELDS = new Set(
  "input args result success queryResult details heartbeatDetails fields default".split(" "),
);

/** A user's value. Each number that JavaScript would write otherwise stays as its text. */
export const parseValue = (text: string): unknown =>
  exact.parse(text, (_, value, at) =>
    typeof value === "number" && at?.source && at.source !== String(value) && exact.rawJSON
      ? exact.rawJSON(at.source)
      : value,
  );

function withPlainNumbers(value: unknown): unknown {
  if (exact.isRawJSON?.(value)) {
    const number = Number(value.rawJSON);
    return Math.abs(number) > Number.MAX_SAFE_INTEGER ? value : number;
  }
  if (typeof value !== "object" || !value) return value;
  const parts = value as Record<string, unknown>;
  for (const key of Object.keys(parts)) {
    if (!VALUE_FIELDS.has(key)) parts[key] = withPlainNumbers(parts[key]);
  }
  return parts;
}

/** A reply or a flow document. */
export const parseExactly = (text: string) => withPlainNumbers(parseValue(text));

/** NaN for what is not a number. */
export const numberIn = (value: unknown) =>
  exact.isRawJSON?.(value) ? Number(value.rawJSON) : typeof value === "number" ? value : NaN;

/** JSON values with commas between them, as a user types a call's arguments. */
export function parseArguments(text: string, label: string): unknown[] {
  try {
    return parseValue(`[${text.trim()}]`) as unknown[];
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
