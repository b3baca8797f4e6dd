// The essay's steps. Each starts from the chosen example and changes one thing, so no step disturbs another.

const stepEstimate = (example, changes) => new Estimate({ ...startOf(example), protocol: "synchronous", ...changes });
const recordedExample = (example) => NUMBERS.examples[example].protocols.synchronous.recording;
const tooClose = (one, other) => (Math.abs(one / other - 1) < 0.15 ? "These estimates are too rough to tell the two apart." : "");

const ABOUT = {
  digits: "The model learns to read the ten handwritten digits of MNIST.",
  femnist: "The model learns to read 62 kinds of handwritten letters and digits, from FEMNIST.",
  shakespeare: "The model learns to guess the next letter in Shakespeare's plays. Each site has the lines of some roles.",
  speech: "The model learns to recognise ten spoken words, from Speech Commands. Each site has the voices of some speakers.",
  gpt: `A small transformer learns a made-up language from scratch. All sites read one corpus, so more of them bring no new kind
    of data, only a larger batch. Its score is the loss: how surprised it is by the next letter. Read that for accuracy below.`,
  calibrated: `This world was fitted to the times in the PowerTrip paper. The model learns FEMNIST's handwriting, each site has
    very few kinds of it, and the sites of a round compute together, at their mean power.`,
  pooled: `The model learns the digits of MNIST. Here a round has a fixed amount of work, which the sites share by their
    power, so more sites compute faster and none waits for a weak one.`,
};

function introduce({ example }) {
  const { names, target_accuracy: target, target_loss: loss, start } = NUMBERS.examples[example];
  say("about", ABOUT[recordedExample(example)], `There are ${digits(names.length, 9)} sites, an update is
    ${quantityText("size", start.size)}, and the target is ${loss ? `a loss of ${loss}` : `${percent(target)} of the answers right`}.`);
}

function fewerRounds(now) {
  const { runs, seeds, data } = now.recording;
  const shown = runs.filter((run) => run.k <= now.order.length);
  const top = 1.05 * most(runs.map((run) => run.rounds));
  const chart = new Chart("rounds-chart", `Rounds to the target (${data}, ${seeds} seeds)`, sitesAxis(now), { label: "Rounds, R", top });
  for (const run of shown) chart.dot(run.k, run.rounds, `${GREEN}99`, { ring: !run.reached, name: `${run.rounds} rounds` });
  drawCurve(chart, now.valley, "rounds", ORANGE);
  chart.upright(now.k, BLUE);
  chart.key("a real run", GREEN, "dot");
  if (shown.some((run) => !run.reached)) chart.key("stopped short of the target", GREEN, "ring");
  chart.key("fitted curve", ORANGE, "line");
  shadeTooFew(chart, now);
  chart.show();

  const [here, first, last] = [now.at(now.k), now.valley.find((point) => point.arrives), now.valley.at(-1)];
  const largest = most(runs.map((run) => run.k));
  say("rounds-words",
    now.tried(now.k) ? `With ${sitesText(now.k)}, a run needs about ${Math.round(here.rounds)} rounds.`
      : `With fewer than ${now.model.least_k} sites, runs often missed the target or were not tried, so the curve in the grey is a guess, and a hopeful one.`,
    first.rounds > 1.15 * last.rounds
      ? `From ${sitesText(first.k)} to ${last.k}, the rounds fall from ${Math.round(first.rounds)} to ${Math.round(last.rounds)}: quickly at first, and then hardly at all.`
      : `In this example, going beyond ${first.k} sites saves hardly any rounds.`,
    now.k > largest ? `No run had more than ${largest} sites, so beyond that the curve is a guess.` : "");
}

function longerRounds(now) {
  const own = now.fleet.roundTimes(now.valley.map(({ k }) => k));
  const top = 1.1 * most([...own, ...now.valley.map((point) => point.roundTime)]);
  drawRound("bars-chart", now, Math.max(now.roundTime, own.at(-1)));
  const chart = new Chart("length-chart", "The length of a round", sitesAxis(now), { label: "Round time, t (s)", top });
  chart.line(now.valley.map(({ k }, i) => [k, own[i]]), GREY, 1.5);
  chart.line(now.valley.map(({ k, roundTime }) => [k, roundTime]), ORANGE);
  chart.upright(now.k, BLUE);
  chart.dot(now.k, now.roundTime, BLUE, { size: 0.33 });
  chart.key("this fleet", GREY, "line");
  chart.key(`the mean of ${now.example.powers[now.settings.power].many.length} fleets`, ORANGE, "line");
  chart.show();
  const waiting = 1 - mean(now.times.done) / now.roundTime;
  const joint = computeTogether(now.example) ? "In this example P is the sites' joint power, so they finish computing together." : "";
  say("length-words", joint, whatLimits(now), `On average the sites spend ${percent(waiting)} of the round waiting.`);
}

function product(now) {
  valleyChart("valley-chart", now, { band: true }).show();
  const { rounds, roundTime, time } = now.at(now.k);
  const atTheEdge = !now.at(now.bottom.low - 1).arrives;
  const leftWall = now.recording.runs.some((run) => run.k < now.bottom.low)
    ? "Here the valley's left wall is a cliff: with fewer sites, a run cannot be relied on to arrive at all."
    : `No run had fewer than ${now.bottom.low} sites, so the true bottom may lie further left.`;
  say("valley-words", `With ${sitesText(now.k)}: ${digits(rounds, 3)} rounds × ${digits(roundTime, 3)}\u00a0s ≈ ${seconds(time)}.`, whereKIs(now),
    now.bottom.high > now.bottom.low ? `Any k from ${span(now.bottom)} is within ${percent(FLAT - 1)} of the fastest.` : "",
    atTheEdge ? leftWall : "");
}

const bottomsBySize = new Map();

function updateSize({ example, update }) {
  const now = stepEstimate(example, { size: update });
  const chart = valleyChart("moved-chart", now, { marksK: false, reaching: [now.central.time] });
  chart.line([[0, now.central.time], [chart.xTop, now.central.time]], GREEN, 2, 6);
  chart.key("one datacenter", GREEN, "dashes");
  chart.show();

  const sizes = NUMBERS.stops.size;
  if (!bottomsBySize.has(example)) bottomsBySize.set(example, sizes.map((size) => stepEstimate(example, { size }).bottom));
  const along = (size) => Math.max(Math.log10(size / sizes[0]), 0);
  const marked = [1e7, 1e8, 1e9, 1e10, 1e11].map((size) => [along(size), quantityText("size", size)]);
  const x = { label: "Update size, U", top: along(sizes.at(-1)), ticks: marked };
  const path = new Chart("bottom-chart", "Where the bottom lies (estimate)", x, sitesAxis(now));
  const edge = (key) => bottomsBySize.get(example).map((bottom, i) => [along(sizes[i]), bottom[key]]);
  path.shade([...edge("low"), ...edge("high").reverse()], LIGHT);
  path.line(edge("best"), INK);
  path.upright(along(update), BLUE);
  path.key("best k", INK, "line");
  path.key("flat bottom", LIGHT);
  path.key("your U", BLUE, "dashes");
  path.show();
  const { k, time } = now.at(now.bottom.best);
  const [first, last] = [0, -1].map((i) => bottomsBySize.get(example).at(i).best);
  const moves = last < first ? `the best k falls from ${first} to ${last}` : `the best k ${last > first ? `rises from ${first} to` : "ends as it began, at"} ${last}`;
  say("size-words", `From end to end of the slider, ${moves}.`, `At ${quantityText("size", update)} the best k is about ${k}, and takes ${seconds(time)}.`,
    oneDatacenter(now) || `One datacenter takes ${seconds(now.central.time)}. ${tooClose(now.central.time, time)}`);
}

function whichSites({ example, weight }) {
  const under = (alpha) => stepEstimate(example, { alpha, beta: 1 - alpha });
  const [now, nearest, strongest] = [weight, 0, 1].map(under);
  drawSites("weighed-chart", now);
  drawRound("weighed-bars", now, most([now, nearest, strongest].map((one) => one.roundTime)));
  say("weight-words", `With ${sitesText(now.k)} a round takes ${seconds(now.roundTime)}. The nearest ${now.k} (α = 0) need
    ${seconds(nearest.roundTime)}, and the strongest ${now.k} (α = 1) need ${seconds(strongest.roundTime)}.`, whatLimits(now));
}

/** The recorded runs of PowerTrip, and the one of middle length, which is followed. */
function walksOf(example) {
  const { walks } = NUMBERS.recordings[recordedExample(example)];
  return { walks, followed: walks.toSorted((a, b) => a.elapsed_s.at(-1) - b.elapsed_s.at(-1))[walks.length >> 1] };
}

function raceWords({ k, seeds, saving, saving_low: low, saving_high: high, bound }) {
  const gap = saving < -1 ? `${digits(1 - saving, 2)} times as long as` : `${percent(Math.abs(saving))} ${saving > 0 ? "less" : "more"} time than`;
  const sure = low > 0 || high < 0 ? "That gap is larger than luck would explain." : "With so few seeds, that gap could be luck.";
  const missed = bound === "exact" ? "" : "Some runs missed the target, and count with the time that they had used.";
  return `Over ${seeds} seeds, PowerTrip took ${gap} the best fixed number that was tried, ${k} sites. ${sure} ${missed}`;
}

function walk({ example, round }) {
  const now = stepEstimate(recordedExample(example));
  const { walks, followed } = walksOf(example);
  const [k, accuracy, elapsed] = ["k", "accuracy", "elapsed_s"].map((key) => followed[key][round - 1]);
  const valley = valleyChart("walked-chart", now, { marksK: false });
  for (const before of new Set(followed.k.slice(0, round))) valley.dot(before, now.at(before).time, `${BLUE}66`);
  valley.upright(k, BLUE);
  valley.dot(k, now.at(k).time, BLUE, { size: 0.45 });
  valley.key("PowerTrip's k so far", BLUE, "dot");
  valley.show();

  const x = { label: "Round", top: most(walks.map((one) => one.k.length)), whole: true };
  const y = { ...sitesAxis(now), top: 1.1 * most([now.bottom.high, ...walks.flatMap((one) => one.k)]) };
  const chart = new Chart("walk-chart", `PowerTrip's choices in ${walks.length} real runs`, x, y);
  const { low, high } = now.bottom;
  chart.shade([[0, low - 0.5], [x.top, low - 0.5], [x.top, high + 0.5], [0, high + 0.5]], PALE_ORANGE);
  const path = (one) => one.k.map((count, i) => [i + 1, count]);
  for (const one of walks) chart.line(path(one), LIGHT, 1.2);
  chart.line(path(followed).slice(0, round), BLUE, 3);
  chart.dot(round, k, BLUE, { size: 0.45 });
  chart.key("the run shown here", BLUE, "line");
  chart.key("the others", LIGHT, "line");
  chart.key("flat bottom", PALE_ORANGE);
  chart.show();
  say("walk-words", `Round ${round} uses ${sitesText(k)}, and ends after ${seconds(elapsed)} in all with ${scoreText(now.example, accuracy)}.`);
  say("race-words", raceWords(now.recording.race), example === "own" ? `These runs are of the example “${now.example.title}”.` : "");
}

const PROTOCOL_WORDS = {
  synchronous: () => "Every round waits for its slowest site, so each weak or far site that joins makes the right wall steeper.",
  deadline: ({ share }) => `The round ends once ${percent(share)} of the updates are in, and the rest are thrown away. The slowest
    sites no longer set the time. But the same ones are dropped in every round, so the model never learns from their data.`,
  overlap: () => `A site computes its next update while its last is on the way, so a round takes the longer of the two times, and not
    their sum. But each update is now stale, made from a model that is one round old, and so more rounds are needed.`,
  buffered: ({ size }) => `Nobody waits. The aggregator steps whenever ${size} updates have come in, from whichever sites. A slow site
    now only delivers less often, so the right wall falls away. The price is many more steps, with stale updates.`,
};

function drawTimeline(id, timeline) {
  const top = 3.05 * NUMBERS.timelines.synchronous[0].end_s;
  const lanes = [...new Set(timeline.map((update) => update.site))].sort();
  const chart = new Chart(id, `The first rounds, a lane for each of ${lanes.length} sites`, { label: "Time (s)", top }, { top: lanes.length });
  for (const { site, start_s, compute_s, delay_s, end_s, dropped } of timeline.filter((update) => update.start_s < top)) {
    const [lane, computed] = [lanes.indexOf(site), Math.min(start_s + compute_s, end_s)];
    const arrived = Math.min(computed + delay_s, end_s);
    chart.box(start_s, computed - top / 400, lane + 0.5, lane + 0.95, dropped ? RED : BLUE);
    chart.box(computed, arrived, lane + 0.05, lane + 0.5, dropped ? RED : ORANGE);
    chart.box(arrived, end_s, lane + 0.05, lane + 0.5, LIGHT);
  }
  for (const end of new Set(timeline.map((update) => update.end_s))) if (end < top) chart.upright(end, INK, 1.5, 0);
  for (const [words, colour] of [["computes", BLUE], ["sends", ORANGE], ["waits to be merged", LIGHT], ["is dropped", RED]]) chart.key(words, colour);
  chart.key("a round ends", INK, "line");
  chart.show();
}

function otherProtocol({ rule }) {
  const [now, waiting] = [rule, "synchronous"].map((protocol) => stepEstimate("digits", { protocol }));
  const protocol = NUMBERS.protocols[rule];
  drawTimeline("timeline-chart", NUMBERS.timelines[rule]);
  const chart = valleyChart("reshaped-chart", now, { marksK: false, reaching: [waiting.valley.at(-1).time] });
  if (rule !== "synchronous") {
    drawCurve(chart, waiting.valley, "time", GREY, 1.5);
    chart.key("waiting for all", GREY, "line");
  }
  chart.show();
  const [own, before] = [now, waiting].map((one) => one.at(one.bottom.best));
  say("protocol-words", PROTOCOL_WORDS[protocol.name](protocol), `The bottom is about ${seconds(own.time)}, with ${own.k} sites.`,
    rule === "synchronous" ? "" : `Waiting for all, it was ${seconds(before.time)}, with ${before.k}. ${tooClose(own.time, before.time)}`);
}

function howManySites({ example, sites }) {
  const now = stepEstimate(example, { k: sites });
  for (const draw of [fewerRounds, longerRounds, product]) draw(now);
}

DRAWN.push([introduce], [howManySites, "sites"], [updateSize, "update"], [whichSites, "weight"], [walk, "round"], [otherProtocol, "rule"]);
