// Draws a panel as one SVG picture, where there is no browser.

const [STILL_WIDTH, STILL_EM] = [380, 11];
const [stillCharts, stillWords] = [[], []];
const roomOf = () => ({ em: STILL_EM, width: STILL_WIDTH, tallest: 180 });
const put = (_id, chart) => stillCharts.push(chart);
const say = (_id, ...sentences) => stillWords.push(joined(sentences));
const SIGNS = { box: "■", dot: "●", ring: "○", line: "━", dashes: "┅" };

function still(settings, results) {
  panel(settings, results);
  const rowHeight = stillCharts[0].height + 4.4 * STILL_EM;
  const parts = stillCharts.map(({ title, height, parts, keys }, i) => {
    const spans = keys.map(({ words, colour, shape }) => `<tspan fill="${colour}">${SIGNS[shape]}</tspan> ${escaped(words)}\u2003`);
    const legend = [spans.slice(0, 3), spans.slice(3)].map((own, row) => `<text x="40" y="${height + 28 + 13 * row}">${own.join("")}</text>`);
    return `<g transform="translate(${(i % 2) * STILL_WIDTH},${(i >> 1) * rowHeight})">
      <text x="4" y="13" font-weight="bold">${escaped(title)}</text>
      <svg y="16" width="${STILL_WIDTH}" height="${height}">${parts.join("")}</svg>${legend.join("")}</g>`;
  });
  let height = rowHeight * Math.ceil(stillCharts.length / 2);
  for (const line of stillWords.join(" ").match(/\S.{0,130}(?= |$)/g) ?? []) parts.push(`<text x="4" y="${(height += 14)}">${escaped(line)}</text>`);
  return `<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="${escaped(stillCharts.map(({ title }) => title).join("; "))}"
    width="${2 * STILL_WIDTH}" viewBox="0 0 ${2 * STILL_WIDTH} ${height + 6}" style="background:white;max-width:100%"
    font-family="Helvetica,Arial,sans-serif" font-size="${STILL_EM}" fill="${INK}">${parts.join("")}</svg>`;
}

/** The settings after a value is given from Python, or what is wrong with it. */
function typedIn(settings, name, value) {
  try {
    return changed(settings, name, value === null && ["alpha", "beta"].includes(name) ? null : FIELDS[name].parse(String(value), settings));
  } catch (error) {
    return error.message;
  }
}
