// The reader's settings.

function startOf(example) {
  const { start, names, protocols } = NUMBERS.examples[example];
  const reliable = NUMBERS.recordings[protocols.synchronous?.recording]?.models.at(-1).least_k;
  const k = Math.min(Math.max(NUMBERS.start.k, example === NUMBERS.start.example ? 1 : reliable), names.length);
  const ofSteps = { sites: k, update: start.size, weight: 0.5, round: 1, rule: "synchronous", aim: "all" };
  return { ...NUMBERS.start, ...start, ...ofSteps, example, k };
}

/** Text that `parseQuantity` turns back into the value. */
function quantityText(kind, value) {
  const { units, shown } = NUMBERS.measures[kind];
  const unit = shown.findLast((one) => value >= units[one]) ?? shown[0];
  return `${+(value / units[unit]).toPrecision(6)} ${unit}`;
}

/** As base/units.py reads a quantity. It throws an error that says what is wrong. */
function parseQuantity(kind, text) {
  const { units, example, least_bare: leastBare } = NUMBERS.measures[kind];
  const [, number, unit] = text.trim().match(/^((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*([a-zA-Z/]*)$/) ?? [];
  const spelling = [unit, unit?.toLowerCase()].find((one) => Object.hasOwn(units, one));
  if (units[spelling] === null) throw new Error(`“${unit}” could be bits or bytes. Write it like ${example}.`);
  if (!number || (unit ? !spelling : number < leastBare)) throw new Error(`Write a number and its unit, like ${example}.`);
  const [value, stops] = [number * (unit ? units[spelling] : 1), NUMBERS.stops[kind]];
  const [low, high] = [stops[0] / 1e4, stops.at(-1) * 1e3];
  if (!(low <= value && value <= high)) throw new Error(`Choose from ${quantityText(kind, low)} to ${quantityText(kind, high)}.`);
  return value;
}

function quantity(kind, label) {
  return {
    label,
    stops: ({ example }) => {
      const own = NUMBERS.examples[example].start[kind];
      return [...new Set([...NUMBERS.stops[kind], own ?? NUMBERS.stops[kind][0]])].sort((a, b) => a - b);
    },
    text: (value) => quantityText(kind, value),
    parse: (text) => parseQuantity(kind, text),
  };
}

function number(label, stops, text = String) {
  const parse = (typed, settings) => {
    const [all, value] = [stops(settings), typed.trim() ? Number(typed.replace(",", ".")) : NaN];
    const whole = all.every(Number.isInteger);
    if (whole ? all.includes(value) : all[0] <= value && value <= all.at(-1)) return value;
    throw new Error(`Choose a ${whole ? "whole " : ""}number from ${all[0]} to ${all.at(-1)}.`);
  };
  return { label, stops, text, parse };
}

function choice(label, options) {
  const parse = (text, settings) => {
    if (options(settings).some(([value]) => value === text)) return text;
    throw new Error("That is not offered.");
  };
  return { label, options, text: String, parse };
}

const exampleOf = (settings) => NUMBERS.examples[settings.example];
const titled = (names, all) => names.map((name) => [name, all[name].title]);
const count = (label) => number(label, (settings) => range(1, exampleOf(settings).names.length));
const share = (label) => number(label, () => range(0, 100).map((i) => i / 100), (value) => value.toFixed(2));

const FIELDS = {
  example: choice("Example", () => titled(Object.keys(NUMBERS.examples), NUMBERS.examples)),
  sites: count("Number of sites, k"),
  update: quantity("size", "Update size, U"),
  weight: share("Weight of power, α"),
  round: number("Round", ({ example }) => range(1, walksOf(example).followed.k.length)),
  rule: choice("Protocol", () => titled(Object.keys(NUMBERS.protocols), NUMBERS.protocols)),
  aim: choice("Aim", () => titled(Object.keys(NUMBERS.plans), NUMBERS.plans)),
  share: share("Weight of power, α (β is 1 − α)"),
  k: count("Number of sites, k"),
  size: quantity("size", "Update size, U"),
  alpha: share("Weight of power, α"),
  beta: share("Weight of delay, β"),
  protocol: choice("Protocol", (settings) => titled(Object.keys(exampleOf(settings).protocols), NUMBERS.protocols)),
  bandwidth: quantity("bandwidth", "Bandwidth of a near site"),
  compute: quantity("compute", "Work at full power, W"),
  power: choice("Sites' power", (settings) => titled(Object.keys(exampleOf(settings).powers), exampleOf(settings).powers)),
  seed: number("Seed (which fleet)", () => NUMBERS.stops.seed),
};

/** What the reader has set that holds in another example too. */
function carried(settings, example) {
  const [start, sites] = [startOf(settings.example), NUMBERS.examples[example].names.length];
  const own = ["k", "sites", "size", "update", "weight", "rule", "aim"].filter((name) => settings[name] !== start[name]);
  return Object.fromEntries(own.map((name) => [name, ["k", "sites"].includes(name) ? Math.min(settings[name], sites) : settings[name]]));
}

/** The settings with one of them changed. It throws an error if they would make no sense. */
function changed(settings, name, value) {
  if (name === "example") return { ...startOf(value), ...carried(settings, value) };
  if (name === "share") return { ...settings, alpha: value, beta: 1 - value };
  if (name === "bandwidth" && settings.bandwidth === null) throw new Error("These sites have their own links.");
  if (name !== "alpha" && name !== "beta") return { ...settings, [name]: value };
  const [alpha, beta] = weights(settings);
  const next = { ...settings, ...(value === null ? { alpha: null, beta: null } : { alpha, beta, [name]: value }) };
  if (next.alpha === 0 && next.beta === 0) throw new Error("α and β cannot both be 0.");
  return next;
}

/** The panel's settings as the server takes them. */
function chosen({ example, power, protocol, k, seed, size, compute, bandwidth, alpha, beta }) {
  const computeTime = +(compute * NUMBERS.examples[example].computeTimeOfWork).toPrecision(12);
  const links = bandwidth === null ? {} : { bandwidth: quantityText("bandwidth", bandwidth) };
  return { example, power, protocol, k, seed, update_size: quantityText("size", size), compute_time: `${computeTime} s`, ...links, alpha, beta };
}

/** The same as a file for `powertrip run`. A JSON value is also a YAML value. */
function scenarioFile(settings) {
  const { example, power, protocol, k, seed, ...own } = chosen(settings);
  const { powers, protocols } = NUMBERS.examples[example];
  const keys = { format_version: NUMBERS.formatVersion, ...powers[power].keys, ...protocols[protocol].keys, ...own };
  if (own.alpha !== null) keys.balance_size = null;
  const all = Object.entries({ ...keys, seeds: [seed], policies: [`static:k=${k}`, "powertrip"] });
  return all.map(([key, value]) => (value === null ? "" : `${key}: ${JSON.stringify(value)}\n`)).join("");
}

/** Settings that have the same valley give the same text. Weights count by value, whether or not they follow U. */
function valleyOf(settings) {
  const { example, size, protocol, bandwidth, compute, power } = settings;
  return JSON.stringify([example, size, protocol, bandwidth, compute, power, weights(settings).map((one) => one.toFixed(2))]);
}
