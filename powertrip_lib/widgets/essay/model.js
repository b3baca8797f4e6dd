// A round's time and the estimates, from the library's fleets and fits. Tests hold the times to the library's clock.

const [FLAT, SAME] = [1.05, 1.02]; // times within these factors of the least are the flat bottom, and as good as the least
const HUMP = 1.01; // a rise by this factor ends a dip
const CURVE_POINTS = 100;
const { OUTLIER } = NUMBERS.powertrip;
const ARRAYS = [];

function unpacked(index) {
  const bytes = () => new Uint8Array(atob(NUMBERS.arrays[index]).split("").map((c) => c.charCodeAt(0)));
  return (ARRAYS[index] ??= [...new Float32Array(bytes().buffer)]);
}

function sum(values) {
  let total = 0;
  for (let i = 0; i < values.length; i++) total += values[i];
  return total;
}

const mean = (values) => sum(values) / values.length;
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const range = (from, to) => Array.from({ length: to - from + 1 }, (_, i) => from + i);

/** A line through some points, level beyond its ends. */
function interpolate(x, xs, ys) {
  const after = xs.findIndex((one) => one > x);
  if (after <= 0) return after ? ys.at(-1) : ys[0];
  return ys[after - 1] + ((x - xs[after - 1]) / (xs[after] - xs[after - 1])) * (ys[after] - ys[after - 1]);
}

const computeTogether = (example) => example.work === "pooled" || example.round_time === "mean_power";

/** α and β: as set by hand, or with β growing with the update size. */
function weights(settings) {
  if (settings.alpha !== null) return [settings.alpha, settings.beta];
  const beta = settings.size / (settings.size + NUMBERS.examples[settings.example].balance_size);
  return [1 - beta, beta];
}

const lack = (model, k) => model.few / k ** model.steepness;
const roundsFormula = (model, k) => model.least_rounds + lack(model, k) + model.many * k;
const logSpread = (model, k) => (model.spread * roundsFormula(model, k)) / (roundsFormula(model, k) + lack(model, 100) - lack(model, k));

/** One seed's sites under some settings. */
class Fleet {
  constructor(settings, packed) {
    [this.power, this.distance, this.bandwidth, this.mergeOfByte] = packed.map(unpacked);
    this.settings = settings;
    this.example = NUMBERS.examples[settings.example];
    this.protocol = NUMBERS.protocols[settings.protocol];
    this.faster = settings.bandwidth === null ? 1 : settings.bandwidth / this.example.start.bandwidth;
    this.delay = this.power.map((_, site) => this.delayOf(site, 1));
    this.ready = this.power.map((_, site) => site).filter((site) => this.power[site] > 0);
  }

  delayOf(site, senders) {
    const { aggregator_bandwidth: shared, signal_speed_m_per_s: speed, broadcast, link_efficiency, sync } = this.example;
    const [bits, own] = [(8 * this.settings.size) / link_efficiency, this.faster * this.bandwidth[site]];
    const [travel, merge] = [this.distance[site] / speed, this.mergeOfByte[site] * this.settings.size];
    const k = Math.max(senders, 2);
    if (sync === "ring") return 2 * (k - 1) * (travel + bits / (k * own)) + merge;
    if (own === Infinity) return merge;
    return (broadcast ? 2 : 1) * (travel + bits / Math.min(own, (shared ?? Infinity) / senders)) + merge;
  }

  /** These sites' delays in a round together. A ring goes at the pace of its slowest. */
  delays(sites) {
    if (this.example.sync === "ring") {
      const slowest = sites.length > 1 ? most(sites.map((site) => this.delayOf(site, sites.length))) : 0;
      return sites.map(() => slowest);
    }
    const senders = this.example.aggregator_bandwidth && sites.filter((site) => this.bandwidth[site] < Infinity).length;
    return sites.map((site) => (senders ? this.delayOf(site, senders) : this.delay[site]));
  }

  /** The sites that have power, highest score first. */
  sorted(score) {
    const scores = this.delay.map((_, site) => score(site));
    return this.ready.toSorted((a, b) => scores[b] - scores[a]);
  }

  ranked() {
    const [alpha, beta] = weights(this.settings);
    const { power, delay, ready } = this;
    if (this.example.score === "ratio") {
      return this.sorted((site) => alpha * Math.log(power[site]) - beta * Math.log(Math.max(delay[site], 1e-12)));
    }
    const scale = (usual) => {
      const [low, high] = [least(usual), most(usual)];
      return (value) => (value - low) / (high - low || high || 1);
    };
    const delays = ready.map((site) => delay[site]);
    const upperQuartile = new Float64Array(delays).sort()[Math.floor(0.75 * (delays.length - 1))];
    const usual = delays.filter((own) => own <= OUTLIER * upperQuartile);
    const [ofPower, ofDelay] = [scale(ready.map((site) => power[site])), scale(usual)];
    return this.sorted((site) => alpha * ofPower(power[site]) - beta * ofDelay(delay[site]));
  }

  /** How long these sites compute and send in a round together, and when each is done. */
  times(sites, atMeanPower = this.example.round_time === "mean_power") {
    const pooled = this.example.work === "pooled";
    const joint = (pooled || atMeanPower) && sum(sites.map((site) => this.power[site])) / (pooled ? 1 : sites.length);
    const compute = sites.map((site) => this.settings.compute / (joint || this.power[site]));
    const send = this.delays(sites);
    return { compute, send, done: compute.map((own, i) => this.siteTime(own, send[i])) };
  }

  siteTime(compute, send) {
    return this.protocol.name === "overlap" ? Math.max(compute, send) : compute + send;
  }

  /** How many of k sites the model learns from. */
  learning(k) {
    const { name, share, first } = this.protocol;
    return name === "deadline" ? Math.min(Math.ceil((share ?? 1) * k - 1e-9), first ?? k) : k;
  }

  roundTime(sites) {
    return this.growingRounds(this.times(sites).done).at(-1);
  }

  /** The round's time with the first of some sites, with the first two, and so on, from each site's own time. */
  growingRounds(done) {
    const { name, size, after } = this.protocol;
    const rising = [];
    let [slowest, rate] = [0, 0];
    return done.map((own, before) => {
      slowest = Math.max(slowest, own);
      rate += 1 / own;
      if (name !== "deadline") return name === "buffered" && before >= size ? size / rate : slowest;
      let at = before;
      for (; at > 0 && rising[at - 1] > own; at--) rising[at] = rising[at - 1];
      rising[at] = own;
      return Math.max(Math.min(rising[this.learning(before + 1) - 1], after ?? Infinity), rising[0]);
    });
  }

  /** The round's time with the k best sites, for each of `ks`. */
  roundTimes(ks) {
    const order = this.ranked();
    const { work, aggregator_bandwidth, sync } = this.example;
    if (aggregator_bandwidth || sync === "ring") return ks.map((k) => this.roundTime(order.slice(0, k))); // every delay depends on k
    const { send, done } = this.times(order);
    let power = 0;
    const together = (sending, before) => {
      power += this.power[order[before]];
      return this.siteTime((this.settings.compute * (work === "pooled" ? 1 : before + 1)) / power, sending);
    };
    const all = computeTogether(this.example) ? this.growingRounds(send).map(together) : this.growingRounds(done);
    return ks.map((k) => all[Math.min(k, all.length) - 1]);
  }
}

const valleys = new Map(); // the latest few, as k and the seed leave a valley as it is

/** The static policy under some settings. `k` and `seed` choose what is shown, and the valley averages many fleets. */
class Estimate {
  constructor(settings) {
    this.settings = settings;
    this.example = NUMBERS.examples[settings.example];
    this.recording = NUMBERS.recordings[this.example.protocols[settings.protocol].recording];
    this.model = this.recording?.models.at(-1);
    this.fleet = new Fleet(settings, this.example.powers[settings.power].shown[settings.seed]);
    this.order = this.fleet.ranked();
    this.k = Math.min(settings.k, this.order.length);
    this.selected = this.order.slice(0, this.k);
    this.times = this.fleet.times(this.selected);
    this.roundTime = this.fleet.roundTime(this.selected);
    this.slowest = this.times.done.indexOf(most(this.times.done));
    // How many sites the recorded runs needed rules out no k in another world, where each added site may be very slow.
    this.leastK = this.example.recorded ? this.model?.least_k : 1;
  }

  /** Whether recorded runs with this many sites reached the target. */
  tried(k) {
    return this.fleet.learning(k) >= this.model.least_k;
  }

  get valley() {
    const { example, size, protocol, bandwidth, compute, power, alpha, beta } = this.settings;
    const ownK = this.order.length > CURVE_POINTS && this.k;
    const key = [example, size, protocol, bandwidth, compute, power, alpha, beta, this.order.length, ownK].join();
    if (valleys.size > 50) valleys.clear();
    if (!valleys.has(key)) valleys.set(key, this.averaged());
    return valleys.get(key);
  }

  averaged() {
    const { settings, model } = this;
    const even = range(0, CURVE_POINTS - 1).map((i) => Math.round(1 + (i * (this.order.length - 1)) / (CURVE_POINTS - 1)));
    const ks = [...new Set([...even, this.k])].sort((a, b) => a - b);
    const each = this.example.powers[settings.power].many.map((packed) => new Fleet(settings, packed).roundTimes(ks));
    return ks.map((k, i) => {
      const learning = this.fleet.learning(k);
      const [rounds, roundTime] = [roundsFormula(model, learning), mean(each.map((own) => own[i]))];
      const logs = each.map((own) => Math.log(own[i]));
      const middle = mean(logs);
      const ofRounds = logSpread(model, Math.max(learning, model.least_k));
      const spread = Math.sqrt(ofRounds ** 2 + mean(logs.map((log) => (log - middle) ** 2)));
      const [low, high] = [-model.reach, model.reach].map((side) => rounds * roundTime * Math.exp(side * spread - spread ** 2 / 2));
      return { k, rounds, roundTime, time: rounds * roundTime, low, high, arrives: learning >= this.leastK || k === ks.at(-1) };
    });
  }

  at(k) {
    return this.valley.find((point) => point.k >= k) ?? this.valley.at(-1);
  }

  /** The first stretch of k that is as good as any, and `others`, the stretches beyond a hump that are so too. */
  get bottom() {
    const arriving = this.valley.filter((point) => point.arrives);
    const fastest = least(arriving.map((point) => point.time));
    const stretches = [];
    arriving.forEach((point, i) => {
      if (point.time > FLAT * fastest) return;
      if (!stretches.length || stretches.at(-1).at(-1) !== arriving[i - 1]) stretches.push([]);
      stretches.at(-1).push(point);
    });
    let dip = Infinity; // the estimate is too rough to prefer a later dip in the same stretch
    for (const { time } of stretches[0]) if (time > HUMP * (dip = Math.min(dip, time))) break;
    const [first, ...others] = stretches.map((points) => ({ low: points[0].k, high: points.at(-1).k }));
    return { ...first, best: stretches[0].find(({ time }) => time <= SAME * dip).k, others };
  }

  get central() {
    const model = NUMBERS.recordings[this.example.protocols.synchronous.recording].models.at(-1);
    const roundTime = this.example.centralRoundOfWork * this.settings.compute;
    return { roundTime, time: roundTime * roundsFormula(model, this.example.names.length) };
  }

  /** The time-to-accuracy of each policy in the fleet that is shown. */
  get policies() {
    const { fleet, k } = this;
    const fixed = (sites, learning = fleet.learning(sites.length)) =>
      learning < this.leastK ? Infinity : roundsFormula(this.model, learning) * fleet.roundTime(sites);
    return {
      ...(fleet.protocol.name === "synchronous" && { powertrip: this.growing() }),
      static: fixed(this.selected),
      highest_power: fixed(fleet.sorted((site) => fleet.power[site]).slice(0, k)),
      lowest_latency: fixed(fleet.sorted((site) => -fleet.delay[site]).slice(0, k)),
      all: fixed(this.order),
      centralized: this.central.time,
    };
  }

  /** core/policies/powertrip.py with its default options, against the fitted learning curves. A round ends where the
   * curve of its own k is after so many rounds, as a model trained on few sites catches up soon after it gets more. */
  growing() {
    const { start, window, patience, stall } = NUMBERS.powertrip;
    const { models } = this.recording;
    const history = [];
    let [k, floor, best, slow, waited, seconds] = [Math.min(start, this.order.length), 1, 0, 0, 0, 0];
    while (history.length < this.example.max_rounds) {
      const curve = models.reduce((xs, model) => [...xs, Math.max(xs.at(-1), roundsFormula(model, k))], [0]);
      const accuracy = interpolate(history.length + 1, curve, [0, ...models.map((model) => model.level)]);
      history.push({ k, accuracy });
      seconds += this.fleet.roundTime(this.order.slice(0, k));
      if (accuracy >= this.example.target_accuracy) return seconds;

      const top = Math.min(k + window, this.order.length);
      slow = accuracy - best < stall ? slow + 1 : 0;
      best = Math.max(best, accuracy);
      if (slow >= patience) [floor, slow] = [top, 0];
      const ks = range(Math.max(k - window, Math.min(floor, top), 1), top);
      const gain = projectedGain(history);
      const worth = ks.map((count) => gain(count) / most(this.fleet.times(this.order.slice(0, count), true).done));
      const wanted = ks[worth.indexOf(most(worth))];
      [k, waited] = wanted < k && waited < patience ? [k, waited + 1] : [wanted, 0];
    }
    return Infinity;
  }
}

/** The `fitted` gain of core/policies/efficiency.py, as a function of the number of sites. */
function projectedGain(history) {
  const { TREND_ROUNDS, FIT_ROUNDS, LEAST_GAIN } = NUMBERS.powertrip;
  const [recent, now] = [history.slice(-FIT_ROUNDS - 1), history.at(-1)];
  if (recent.length > TREND_ROUNDS) {
    const rows = recent.slice(1).map((past, i) => [Math.log1p(past.k), -recent[i].accuracy, past.accuracy - recent[i].accuracy]);
    const dot = (i, j) => sum(rows.map((row) => row[i] * row[j]));
    const determinant = dot(0, 0) * dot(1, 1) - dot(0, 1) ** 2;
    const a = (dot(1, 1) * dot(0, 2) - dot(0, 1) * dot(1, 2)) / determinant;
    const b = (dot(0, 0) * dot(1, 2) - dot(0, 1) * dot(0, 2)) / determinant;
    if (a > 0 && b > 0) return (k) => Math.max(a * Math.log1p(k) - b * now.accuracy, LEAST_GAIN * Math.log1p(k));
  }
  const last = [0, ...history.map((past) => past.accuracy)].slice(-TREND_ROUNDS - 1);
  const trend = Math.max((last.at(-1) - last[0]) / (last.length - 1), LEAST_GAIN);
  return (k) => (trend * Math.log1p(k)) / Math.log1p(now.k);
}
