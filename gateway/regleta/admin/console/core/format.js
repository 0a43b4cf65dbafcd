// Numbers and times as people read them. Times are in the browser's zone.

const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];
const RELATIVE = new Intl.RelativeTimeFormat("en");
const DAY = { month: "short", day: "numeric" };
const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };

export const number = new Intl.NumberFormat("en").format;
export const shortNumber = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
export const percent = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 1 }).format;
export const clock = new Intl.DateTimeFormat("en", CLOCK).format;
export const dayAndClock = new Intl.DateTimeFormat("en", { ...DAY, ...CLOCK }).format;
export const moment = new Intl.DateTimeFormat("en", { ...DAY, ...CLOCK, second: "2-digit" }).format;

export function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

export function plural(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function duration(ms) {
  if (ms === null) return "–";
  if (ms >= 1000) return `${number(Number((ms / 1000).toFixed(1)))} s`;
  return `${Number(ms.toFixed(ms < 10 ? 1 : 0))} ms`;
}

export function relative(date) {
  const seconds = (date - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, each]) => Math.abs(seconds) >= each) ?? [];
  if (unit) return RELATIVE.format(Math.round(seconds / size), unit);
  return seconds > 5 ? "within a minute" : "just now";
}
