// The last step: a played plan, with a lane for each site.

function drawLanes(id, title, { lanes, days }, key, keyOf) {
  const all = Object.values(NUMBERS.plans);
  const [top, highest] = [most(all.map((one) => one.days)), most(Object.values(lanes).flatMap((lane) => lane[key]))];
  const chart = new Chart(id, title, { label: "Days", top, whole: true }, { top: Object.keys(lanes).length, room: 5.6 });
  Object.entries(lanes).reverse().forEach(([site, lane], row) => {
    for (const [trains, colour] of [[0, LIGHT], [1, keyOf]]) {
      const edge = lane.day.flatMap((end, i) => [lane.day[i - 1] ?? 0, end].map((day) => [day, row + (0.88 * (lane.trains[i] === trains) * lane[key][i]) / highest]));
      chart.shade([[0, row], ...edge, [days, row]], colour, trains ? "trains" : "rests");
    }
    chart.label(0, row + 0.4, site, "end");
  });
  chart.upright(days, INK, 1.5, 0);
  chart.key("trains", keyOf);
  chart.key("does not", LIGHT);
  chart.key("the job ends", INK, "line");
  chart.show();
}

function powerMoves({ aim }) {
  const [plan, { all }] = [NUMBERS.plans[aim], NUMBERS.plans];
  drawLanes("lanes-power", "Spare power, as the height of each lane", plan, "power", BLUE);
  drawLanes("lanes-carbon", "Carbon in a kWh, as the height of each lane", plan, "carbon", ORANGE);
  const against = (key, less, more) => `${percent(Math.abs(plan[key] / all[key] - 1))} ${plan[key] < all[key] ? less : more}`;
  say("aim-words", `The job takes ${digits(plan.days, 3)} days and emits ${digits(plan.carbon_kg / 1000, 3)} tonnes of CO₂.`,
    plan === all ? "" : `That is ${against("days", "sooner", "longer")}, with ${against("carbon_kg", "less", "more")} carbon, than with every site.`);
}

DRAWN.push([powerMoves, "aim"]);
