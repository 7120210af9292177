"use strict";
// Draws any Chart of views/panels/parts.py, with colours from the style sheet.

const FEWEST_DRAWN = 0.3; // a log axis needs a floor, and one user must still make a bar
const NARROWEST_MARK = 4; // pixels, so that a short incident can be seen and clicked

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const exact = new Intl.NumberFormat("en-US").format;
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 }).format;

function legend({ series, marks = [] }) {
  const keys = series.map((each) => el(`span.${each.look}.${each.colour}-key`, each.label));
  return el("div.legend", keys, marks.length > 0 && el("span.band.bad-key", "Incident"));
}

function datasetsOf({ look, colour: name, points }) {
  const data = (column) => points.map((point) => ({ x: point[0], y: point[column] ?? null }));
  const line = { type: "line", borderColor: colour(name), backgroundColor: colour(name), pointRadius: 0, pointHoverRadius: 0 };
  if (look === "bars") {
    const bars = { borderRadius: 2, barPercentage: 0.85, categoryPercentage: 1, maxBarThickness: 80, order: 1 };
    return [{ type: "bar", data: data(1), backgroundColor: colour(`${name}-mid`), ...bars }];
  }
  if (look === "band") {
    const edge = { ...line, borderWidth: 0, order: 2 };
    return [{ ...edge, data: data(1) }, { ...edge, data: data(2), fill: "-1", backgroundColor: colour(`${name}-soft`) }];
  }
  const stroke = { borderWidth: look === "line" ? 2 : 1.25, borderDash: look === "dashed" ? [4, 3] : [], borderJoinStyle: "round" };
  return [{ ...line, ...stroke, data: data(1), pointRadius: points.length === 1 ? 3 : 0 }];
}

function pixelsOf({ scales: { x } }, { start, end }) {
  const [from, to] = [x.getPixelForValue(start), x.getPixelForValue(end)];
  return [Math.min(from, to - NARROWEST_MARK), to];
}

function marksAt(chart, pixel) {
  return (chart.source.marks ?? []).filter((mark) => {
    const [from, to] = pixelsOf(chart, mark);
    return from - 2 <= pixel && pixel <= to + 2;
  });
}

// Marks that overlap are filled as one shape, so that many incidents do not hide the line.
const incidentMarks = {
  id: "incidentMarks",
  beforeDatasetsDraw(chart) {
    const { ctx, chartArea: { top, height } } = chart;
    for (const [name, tall] of [["bad-wash", height], ["bad", 3]]) {
      ctx.beginPath();
      for (const [from, to] of (chart.source?.marks ?? []).map((mark) => pixelsOf(chart, mark))) ctx.rect(from, top, to - from, tall);
      ctx.fillStyle = colour(name);
      ctx.fill();
    }
  },
};

function timeOf(epoch, timeZone) {
  const layout = { weekday: "short", day: "numeric", month: "short", hour: "2-digit", minute: "2-digit", second: "2-digit" };
  try {
    return new Date(epoch * 1000).toLocaleString("en-GB", { ...layout, timeZone });
  } catch {
    return new Date(epoch * 1000).toUTCString(); // the browser does not know that zone
  }
}

/** What every series says at the point nearest to the pointer, and the incidents there. */
function tooltipOf({ series, ticks, timezone, extent }) {
  const nearest = (points, x) => points.reduce((best, each) => (Math.abs(each[0] - x) < Math.abs(best[0] - x) ? each : best));
  const reading = (x) => ({ label, points }) => {
    const [at, ...values] = nearest(points, x);
    return Math.abs(at - x) <= (extent[1] - extent[0]) / 100 && values.length > 0 && `${label}: ${values.map(exact).join(" to ")}`;
  };
  return {
    displayColors: false,
    padding: 10,
    filter: (_, i) => i === 0,
    callbacks: {
      title: ([item]) => item && (timezone ? timeOf(item.raw.x, timezone) : (new Map(ticks).get(item.raw.x) ?? "")),
      label: ({ raw }) => present(series.filter(({ points }) => points.length).map(reading(raw.x))),
      footer: ([item]) => item && marksAt(item.chart, item.element.x).slice(0, 4).map(({ label }) => label.slice(0, 70)),
    },
  };
}

function axesOf({ series: [first], extent: [min, max], ticks, logarithmic }) {
  const precision = first.points.every(([, y = 0]) => Number.isInteger(y)) ? 0 : undefined;
  const labels = new Map(ticks);
  const axis = (grid, more) => ({
    border: { display: false },
    grid: { display: grid, color: colour("line"), drawTicks: false },
    ticks: { color: colour("muted"), padding: 8, maxRotation: 0, autoSkipPadding: 14, ...more },
  });
  const powersOfTen = (scale) => (scale.ticks = scale.ticks.filter(({ value }) => value >= 1 && Number.isInteger(Math.log10(value))));
  return {
    x: {
      ...axis(false, { callback: (value) => labels.get(value) }),
      type: "linear",
      offset: false,
      min,
      max,
      afterBuildTicks: (scale) => (scale.ticks = ticks.map(([value]) => ({ value }))),
    },
    y: {
      ...axis(true, { maxTicksLimit: 5, precision, callback: (value) => compact(value) }),
      ...(logarithmic ? { type: "logarithmic", min: FEWEST_DRAWN, afterBuildTicks: powersOfTen } : { min: 0, grace: "4%" }),
    },
  };
}

function draw(canvas, source) {
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  Chart.defaults.font.size = 11;
  const placeAt = ({ x }, chart) => marksAt(chart, x).map(({ to }) => to).findLast(leadsSomewhere);
  const options = {
    animation: false,
    maintainAspectRatio: false,
    interaction: { mode: "nearest", axis: "x", intersect: false },
    plugins: { legend: { display: false }, tooltip: tooltipOf(source) },
    scales: axesOf(source),
    onHover: (event, _, chart) => (canvas.style.cursor = placeAt(event, chart) ? "pointer" : ""),
    onClick: (event, _, chart) => {
      const place = placeAt(event, chart);
      if (place) setTimeout(() => go(addressOf(place))); // the chart is still handling the click
    },
  };
  const chart = Chart.getChart(canvas) ?? new Chart(canvas, { type: "line", options, plugins: [incidentMarks] });
  // The datasets keep their identity, or an open tooltip would close at each update.
  const [fresh, old] = [source.series.flatMap(datasetsOf), chart.data.datasets];
  const shape = source.series.map(({ look }) => look).join();
  chart.data.datasets = shape === chart.shape ? fresh.map((each, i) => Object.assign(old[i], each)) : fresh;
  Object.assign(chart, { source, shape, options });
  chart.update();
}
