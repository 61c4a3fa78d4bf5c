export const none = "–";

const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (n) => (n < 100_000 ? n.toLocaleString("en") : compact.format(n));

export const counted = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;

// percent rounds down, so that 100% means all.
export const percent = (share) => (Number.isFinite(share) ? `${Math.floor(share * 1000 + 1e-9) / 10}%`.replace("-", "−") : none);

function scaled(value, units) {
  const [size, name] = units.findLast(([size]) => value >= size) ?? units[0];
  return `${digits.format(value / size)} ${name}`;
}

const timeUnits = [[0.001, "µs"], [1, "ms"], [1000, "s"], [60_000, "min"], [3_600_000, "h"], [86_400_000, "d"]];

// Seconds run to 120, so that an axis reads 100 s.
export const duration = (ms) => (ms > 0 ? scaled(ms, ms < 120_000 ? timeUnits.slice(0, 3) : timeUnits) : none);

export function age(ms) {
  const [size, name] = timeUnits.findLast(([size]) => Math.max(ms, 1000) >= size);
  return `${Math.max(1, Math.floor(ms / size))} ${name}`;
}

export const bytes = (n) => scaled(n, ["B", "KiB", "MiB", "GiB", "TiB"].map((name, i) => [1024 ** i, name]));

export const clock = (time, timeStyle) => new Date(time).toLocaleTimeString([], { timeStyle, hourCycle: "h23" });
