// The pictures and sentences that the steps and the full panel share.

const MOST_MARKS = 400; // of a larger world, every so many sites are drawn
const TALLEST_WALL = 6; // times the valley's bottom
const sitesAxis = (now) => ({ label: "Number of sites, k", top: now.order.length, whole: true });
const thinned = (marks) => marks.filter((_, i) => i % Math.ceil(marks.length / MOST_MARKS) === 0);
const scoreText = (example, share) => `${percent(share)} ${example.target_loss ? "of the way to the target loss" : "right"}`;
const span = ({ low, high }) => (high > low ? `${low} to ${high}` : `${low}`);

function shadeTooFew(chart, now) {
  const k = now.valley.find((point) => now.tried(point.k))?.k ?? chart.xTop;
  chart.shade([[0, 0], [k, 0], [k, chart.yTop], [0, chart.yTop]], PALE_GREY);
  chart.key("too few sites to rely on", PALE_GREY);
}

/** A curve of the valley's points: whole where runs arrive, and dashed where they may not. */
function drawCurve(chart, valley, key, colour, width = 2.5) {
  const first = valley.findIndex((point) => point.arrives);
  const pairs = valley.map((point) => [point.k, point[key]]);
  chart.line(pairs.slice(0, first + 1).filter(([, y]) => y <= chart.yTop), colour, 1.5, 3);
  chart.line(pairs.slice(first), colour, width);
}

function drawSites(id, now) {
  const { power, delay } = now.fleet;
  const [x, y] = [{ label: "Delay, T (s)", top: 1.05 * most(delay) }, { label: now.example.powerIsSpeed ? "Speed, P (%)" : "Power, P (%)", top: 105 * Math.max(most(power), now.example.powerIsSpeed ? 0 : 1) }];
  const chart = new Chart(id, "Which sites", x, y);
  const selected = new Set(now.selected);
  for (const site of thinned(range(0, power.length - 1)).sort((a, b) => selected.has(a) - selected.has(b))) {
    const [colour, kind] = selected.has(site) ? [BLUE, "selected"] : [LIGHT, "left-out"];
    chart.dot(delay[site], 100 * power[site], colour, { kind, name: now.example.names[site], size: 0.28 });
  }
  const slowest = now.selected[now.slowest];
  chart.dot(delay[slowest], 100 * power[slowest], RED, { kind: "slowest", name: now.example.names[slowest], size: 0.55, ring: true });
  chart.key("selected", BLUE, "dot");
  chart.key("left out", LIGHT, "dot");
  chart.key("slowest", RED, "ring");
  chart.show();
}

function drawRound(id, now, top = most(now.times.done)) {
  const { compute, send, done } = now.times;
  const { name } = now.fleet.protocol;
  const rows = thinned(range(0, done.length - 1).sort((a, b) => done[b] - done[a]));
  const chart = new Chart(id, `One round, a bar for each site: ${seconds(now.roundTime)}`, { label: "Time into the round (s)", top }, { top: rows.length });
  rows.forEach((i, row) => {
    const [low, high] = [row + 0.1, row + 0.9];
    const dropped = name === "deadline" && done[i] > now.roundTime;
    const [sendFrom, computeLow, sendHigh] = name === "overlap" ? [0, row + 0.5, row + 0.5] : [compute[i], low, high];
    chart.box(0, compute[i], computeLow, high, dropped ? RED : BLUE);
    chart.box(sendFrom, sendFrom + send[i], low, sendHigh, dropped ? RED : ORANGE);
    chart.box(done[i], now.roundTime, low, high, LIGHT);
  });
  chart.upright(now.roundTime, INK, 1.5, 0);
  chart.key("computes", BLUE);
  chart.key("sends", ORANGE);
  chart.key("waits", LIGHT);
  if (name === "deadline") chart.key("is dropped", RED);
  chart.key("the round ends", INK, "line");
  chart.show();
}

/** The valley. The caller may add to it, and shows it. */
function valleyChart(id, now, { band = false, marksK = true, reaching = [] } = {}) {
  const arriving = now.valley.filter((point) => point.arrives);
  const { low, best, high, others } = now.bottom;
  const highest = most([...arriving.map((point) => (band ? point.high : point.time)), 1.6 * arriving[0].time]);
  const top = 1.1 * most([Math.min(highest, TALLEST_WALL * now.at(best).time), ...reaching]);
  const chart = new Chart(id, "Time to the target (estimate)", sitesAxis(now), { label: "Time-to-accuracy (s)", top });
  drawCurve(chart, now.valley, "time", ORANGE);
  for (const flat of [{ low, high }, ...others]) {
    chart.line(arriving.filter(({ k }) => flat.low <= k && k <= flat.high).map(({ k, time }) => [k, time]), INK, 4);
  }
  chart.dot(best, now.at(best).time, INK, { kind: "best", name: `k = ${best}: ${seconds(now.at(best).time)}`, size: 0.33 });
  chart.key(`flat bottom: ${[now.bottom, ...others].slice(0, 2).map(span).join(", ")}${others.length > 1 ? ", …" : ""}`, INK, "line");
  if (band) {
    const edge = (key) => arriving.map((point) => [point.k, point[key]]);
    chart.shade([...edge("low"), ...edge("high").reverse()], PALE_ORANGE, "band");
    chart.key("most runs", PALE_ORANGE);
  }
  if (marksK) {
    chart.upright(now.k, BLUE);
    chart.key("your k", BLUE, "dashes");
  }
  shadeTooFew(chart, now);
  return chart;
}

function whatLimits(now) {
  const [site, i] = [now.selected[now.slowest], now.slowest];
  const [compute, send, name] = [now.times.compute[i], now.times.send[i], now.example.names[site]];
  const power = `${percent(now.fleet.power[site])} ${now.example.powerIsSpeed ? "of the fastest site's full speed" : "power"}`;
  const computes = computeTogether(now.example) ? "Together the sites compute" : `It has ${power}, computes`;
  const sends = computeTogether(now.example) ? ", and it sends" : ", and sends";
  const limit = send >= compute ? "The network" : "Power";
  return `${limit} limits the round. The slowest site is ${name}. ${computes} for ${seconds(compute)}${sends} for ${seconds(send)}.`;
}

function whereKIs(now) {
  const { best, others } = now.bottom;
  if (!now.at(now.k).arrives) return `With so few sites, a run may never reach the target; try ${best}.`;
  const longer = now.at(now.k).time / now.at(best).time;
  const where = [now.bottom, ...others].some(({ low, high }) => low <= now.k && now.k <= high) ? "is on the flat bottom"
    : `takes about ${longer < 2 ? `${percent(longer - 1)} longer than` : `${digits(longer, 2)} times as long as`} k = ${best}`;
  return joined([`Your k of ${now.k} ${where}.`, now.tried(best) || now.example.recorded ? ""
    : `But the estimate cannot tell the best k for these sites: recorded runs with fewer than ${now.model.least_k} often
      missed the target, or were not tried. So k = ${best} is quickest only if it arrives. Train for real to find out.`]);
}

/** Why the best k is higher than with a smaller update, where it clearly is. */
function whyMore(now) {
  const size = NUMBERS.stops.size.findLast((one) => one < now.settings.size);
  if (!size || now.settings.alpha !== null) return "";
  const before = new Estimate({ ...now.settings, size });
  const [alpha, beta] = weights(before.settings);
  const clearlyMore = (one) => one.bottom.best > 1.15 * before.bottom.best;
  if (!clearlyMore(now) || clearlyMore(new Estimate({ ...now.settings, alpha, beta }))) return "";
  return `The best k is higher than at ${quantityText("size", size)}, because the weights follow U: weak near sites now get in
    early, so a round is long anyway and more sites cost little. With the weights held, it would not be.`;
}

/** Why one datacenter wins, if sending is so slow that it clearly beats the valley's bottom and these other times. */
function oneDatacenter(now, rivals = []) {
  const [{ time, roundTime }, best] = [now.central, now.at(now.bottom.best)];
  if (roundTime > best.roundTime || FLAT * time > least([best.time, ...rivals])) return "";
  return `One datacenter now wins, with ${seconds(time)} against ${seconds(best.time)}. It has only a quarter of the power,
    but it sends nothing: its round takes ${seconds(roundTime)}, and one across ${sitesText(best.k)} takes ${seconds(best.roundTime)}.`;
}
