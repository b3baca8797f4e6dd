// The page's address keeps the settings that differ from the example's own.

const ADDRESSED = Object.keys(FIELDS).filter((name) => name !== "share");

function addressOf(settings) {
  const start = { ...startOf(settings.example), example: NUMBERS.start.example };
  const own = ADDRESSED.filter((name) => settings[name] !== start[name]);
  const text = (name) => (["alpha", "beta"].includes(name) ? String(settings[name] ?? "auto") : FIELDS[name].text(settings[name]));
  return `${location.pathname}${own.length ? "?" : ""}${new URLSearchParams(own.map((name) => [name, text(name)]))}${location.hash}`;
}

/** The settings in an address, and the names of those that could not be used. */
function fromAddress(search) {
  const [given, unused] = [new URLSearchParams(search), []];
  let settings = startOf(NUMBERS.start.example);
  for (const name of ADDRESSED.filter((one) => given.has(one))) {
    try {
      const follows = ["alpha", "beta"].includes(name) && given.get(name) === "auto";
      settings = changed(settings, name, follows ? null : FIELDS[name].parse(given.get(name), settings));
    } catch {
      unused.push(name);
    }
  }
  return { settings, unused };
}
