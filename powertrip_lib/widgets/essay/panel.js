// The full panel, in which every setting can change.

const PANEL_SETTINGS = ["k", "size", "alpha", "beta", "protocol", "bandwidth", "compute", "power", "seed"];
const POLICIES = {
  powertrip: ["PowerTrip", BLUE],
  static: ["Top-scoring k", ORANGE],
  highest_power: ["Strongest k", RED],
  lowest_latency: ["Nearest k", INDIGO],
  all: ["All sites", YELLOW],
  centralized: ["One datacenter", GREEN],
};

function drawPolicies(id, policies) {
  const rows = Object.entries(policies).reverse();
  const top = 1.35 * most(rows.map(([, time]) => time).filter(Number.isFinite));
  const x = { label: "Time-to-accuracy (s)", top, ticks: ticks(top, 4) };
  const chart = new Chart(id, "Policies in this fleet (estimate)", x, { top: rows.length, room: 8.6 });
  rows.forEach(([policy, time], row) => {
    const [title, colour] = POLICIES[policy];
    const end = Number.isFinite(time) ? time : 0;
    chart.box(0, end, row + 0.15, row + 0.85, colour);
    chart.label(0, row + 0.5, title, "end");
    chart.label(end, row + 0.5, end ? seconds(time) : "may not arrive");
  });
  chart.show();
}

function settingsText(own) {
  const example = exampleOf(own);
  const [alpha, beta] = weights(own).map((one) => one.toFixed(2));
  const unusual = ["bandwidth", "compute", "power", "protocol"].filter((name) => own[name] !== example.start[name]);
  const others = unusual.map((name) => (name === "compute" ? "W = " : "") + FIELDS[name].text(own[name]) + (name === "power" ? " power" : ""));
  return [example.title, `k = ${own.k}`, `U = ${quantityText("size", own.size)}`, `α = ${alpha}`, `β = ${beta}`, ...others, `seed ${own.seed}`].join(", ");
}

const resultText = (result) => `${settingsText(result.settings)}: target ${result.status} in ${result.rounds} rounds, ${seconds(result.seconds)}.`;
const isOnValley = (result, settings) => valleyOf(result.settings) === valleyOf(settings);

function drawValley(id, now, trained) {
  const chart = valleyChart(id, now, { band: true, reaching: trained.map((result) => result.seconds) });
  for (const result of trained) {
    const mark = { kind: "trained", name: resultText(result), size: 0.4, ring: result.status !== "reached" };
    chart.dot(result.settings.k, result.seconds, GREEN, mark);
  }
  if (trained.length) chart.key("your real runs", GREEN, "dot");
  chart.show();
}

function panel(settings, results) {
  const now = new Estimate(settings);
  const policies = now.model && now.policies;
  const draw = {
    valley: (id) => drawValley(id, now, results.filter((result) => isOnValley(result, settings))),
    policies: (id) => drawPolicies(id, policies),
    sites: (id) => drawSites(id, now),
    round: (id) => drawRound(id, now),
  };
  for (const name of NUMBERS.charts ?? Object.keys(draw)) draw[name](`panel-${name}`);
  if (!policies) return say("panel-words", whatLimits(now));
  const rivals = Object.entries(policies).flatMap(([policy, time]) => (policy === "centralized" ? [] : time));
  say("panel-words", whatLimits(now), whereKIs(now), whyMore(now), oneDatacenter(now, rivals));
}

/** What to draw, and the settings that each follows besides the example. Other scripts add to it. */
const DRAWN = [[panel, ...PANEL_SETTINGS]];
