// The panel's buttons. They `ask` the server or the kernel; an exported page downloads its scenario instead.

let [results, running, lastRun] = [[], null, null];

function listResults() {
  const item = (result, i) => `<li>${escaped(resultText(result))} ${isOnValley(result, settings)
    ? "<em>It is on the valley above.</em>" : `<button value="${i}">Go back to these settings</button>`}</li>`;
  $("results").innerHTML = results.map(item).reverse().join("");
}

/** The curve lies over the chart beside the buttons, until the run is over and a setting changes. */
function drawLearning() {
  $("learning-chart").hidden = !lastRun;
  if (!lastRun) return;
  const { own, points } = lastRun;
  const top = 1.1 * (points.at(-1)?.[0] ?? 1);
  const chart = new Chart("learning-chart", `Real training with ${sitesText(own.k)}`, { label: "Simulated time (s)", top }, { label: exampleOf(own).target_loss ? "Way to the target loss (%)" : "Accuracy (%)", top: 105 });
  const target = 100 * exampleOf(own).target_accuracy;
  chart.line([[0, target], [top, target]], GREY, 1.5, 5);
  chart.line(points, GREEN);
  chart.key("on data that no site trains on", GREEN, "line");
  chart.key("target", GREY, "dashes");
  chart.show();
}

async function train() {
  if (running) return running.abort();
  const [own, points] = [settings, []];
  let ending = "Training broke off, as the server has stopped.";
  [running, lastRun] = [new AbortController(), { own, points }];
  $("train").textContent = "Stop";
  say("progress", "Starting…");
  drawLearning();
  $("learning-chart").scrollIntoView({ block: "nearest" });
  const hear = (news) => {
    if ("ahead" in news) say("progress", news.ahead ? `Waiting in line, with ${news.ahead} ahead of you.` : "Starting…");
    if ("accuracy" in news) {
      points.push([(points.at(-1)?.[0] ?? 0) + news.round_s, 100 * news.accuracy]);
      say("progress", `Round ${points.length}: ${scoreText(exampleOf(own), news.accuracy)}.`);
      drawLearning();
    }
    if ("problem" in news) [ending, lastRun] = [`Not trained. ${news.problem}`, null];
    if ("status" in news) {
      results = [...results, { ...news, settings: own }];
      exampleOf(own).lacks = "";
      ending = `Run ${results.length} is done, and is listed under the charts.`;
    }
  };
  await ask("train", own, hear, running.signal).catch(() => {
    if (running.signal.aborted) ending = `Stopped after round ${points.length}.`;
  });
  running = null;
  $("train").textContent = "Train for real";
  say("progress", ending);
  panel(settings, results);
  besideButtons();
  remember();
}

function download() {
  const href = `data:application/yaml,${encodeURIComponent(scenarioFile(settings))}`;
  Object.assign(document.createElement("a"), { href, download: "scenario.yaml" }).click();
  say("saved", `Saved among your downloads, with k = ${settings.k}. Run it: powertrip run scenario.yaml`);
}

function besideButtons() {
  say("lacks", exampleOf(settings).lacks);
  listResults();
  drawLearning();
}

function connectButtons() {
  const save = () => ask("save", settings, (news) => say("saved", news.message ?? `Not saved: ${news.problem}`)).catch(download);
  $("save").onclick = $("train") ? save : download;
  DRAWN.push([() => say("saved", ""), ...PANEL_SETTINGS]);
  if (!$("train")) return;
  const afterChange = () => {
    if (!running && lastRun?.own !== settings) lastRun = null;
    besideButtons();
  };
  DRAWN.push([afterChange, ...PANEL_SETTINGS]);
  $("train").onclick = train;
  $("results").onclick = ({ target }) => {
    if (!target.matches("button")) return;
    const own = results[target.value].settings;
    const base = own.example === settings.example ? settings : changed(settings, "example", own.example);
    show({ ...base, ...Object.fromEntries(PANEL_SETTINGS.map((name) => [name, own[name]])) });
    remember();
    $("train").focus();
  };
}
