// Draws the charts of page.html, which defines SECTIONS (see _build_chart_data) and COLORS.

const PLOTLY_CONFIG = { responsive: true, displayModeBar: false };
const OPTIMUM_LINE = { color: "#555", width: 1, dash: "dash" };
const X_AXIS_TITLES = { steps: "Steps", seconds: "Training time (seconds)" };

// Plotly interprets tags and $math$ in labels, and %{...} in hover texts.
function escapeLabel(label) {
  return label.replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);
}

function createLayout(xaxis, yaxis, shapes) {
  // On a touch screen, dragging must scroll the page.
  const isTouchScreen = matchMedia("(pointer: coarse)").matches;
  return {
    margin: { l: 8, r: 12, t: 20, b: 8 },
    font: { family: "system-ui, sans-serif", size: 13 },
    showlegend: false,
    hoverlabel: { namelength: 40 },
    dragmode: isTouchScreen ? false : "zoom",
    xaxis: { automargin: true, zeroline: false, ...xaxis },
    yaxis: { automargin: true, zeroline: false, ...yaxis },
    shapes,
  };
}

// Returns the traces of the mean and, with more than one seed, of its confidence band.
function createCurveTraces(curve, xKey, label, color) {
  const x = curve[xKey];
  const mode = x.length > 1 ? "lines" : "markers";
  const meanTrace = { x, y: curve.mean, mode, name: escapeLabel(label), line: { color } };
  if (curve.low.length === 0) return [meanTrace];
  const boundTrace = { x, mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  return [
    { ...boundTrace, y: curve.low },
    { ...boundTrace, y: curve.high, fill: "tonexty", fillcolor: `${color}26` },
    meanTrace,
  ];
}

// xKey is "steps" or "seconds".
function drawLearningCurves(element, section, curveName, xKey) {
  const traces = section.groups.flatMap((group, index) => {
    const curve = group.curves[curveName];
    return curve ? createCurveTraces(curve, xKey, group.label, COLORS[index]) : [];
  });
  const shapes = [];
  if (section.optimalReturn !== null && curveName.endsWith("return")) {
    const label = { text: "optimum", textposition: "start", yanchor: "bottom", font: { size: 12 } };
    const y = section.optimalReturn;
    shapes.push({ type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: OPTIMUM_LINE, label });
  }
  const xScale = section.usesLogAxis[xKey] ? { type: "log", dtick: 1 } : {};
  const xaxis = { title: { text: X_AXIS_TITLES[xKey] }, ...xScale };
  // The range is copied, since Plotly modifies it on zoom.
  const yaxis = { title: { text: curveName }, range: section.yLimits[curveName]?.slice() };
  return Plotly.newPlot(element, traces, createLayout(xaxis, yaxis, shapes), PLOTLY_CONFIG);
}

// Returns the traces of the confidence interval, of each seed and of the IQM, all at y = row.
function createFinalReturnTraces(group, row) {
  const [iqm, ...interval] = group.iqm;
  const color = COLORS[row];
  const name = escapeLabel(group.label);
  const createTrace = (x, style) => ({ x, y: x.map(() => row), name, hoverinfo: "x+name", ...style });
  return [
    createTrace(interval, { mode: "lines", line: { color, width: 10 }, opacity: 0.3 }),
    createTrace(group.finalReturns, { mode: "markers", marker: { symbol: "line-ns-open", color, size: 16 } }),
    createTrace([iqm], { mode: "markers", marker: { color, size: 10 } }),
  ];
}

function drawFinalReturns(element, section) {
  const traces = section.groups.flatMap(createFinalReturnTraces);
  const shapes = [];
  if (section.optimalReturn !== null) {
    const x = section.optimalReturn;
    shapes.push({ type: "line", yref: "paper", y0: 0, y1: 1, x0: x, x1: x, line: OPTIMUM_LINE, layer: "below" });
  }
  const rowRange = [section.groups.length - 0.5, -0.8];
  const yaxis = { range: rowRange, showticklabels: false, showgrid: false, fixedrange: true };
  const layout = createLayout({ title: { text: "Final return" } }, yaxis, shapes);
  // Labels above the rows fit on a narrow screen, unlike tick labels.
  layout.annotations = section.groups.map((group, row) => ({
    text: escapeLabel(group.label),
    font: { color: COLORS[row] },
    showarrow: false,
    xref: "paper",
    x: 0,
    xanchor: "left",
    y: row,
    yshift: 18,
  }));
  return Plotly.newPlot(element, traces, layout, PLOTLY_CONFIG);
}

function drawSection(element, section) {
  const curveSelect = element.querySelector("select");
  const [stepChart, timeChart, finalReturnChart] = element.querySelectorAll(".chart");
  const drawSelectedCurves = () => Promise.all([
    drawLearningCurves(stepChart, section, curveSelect.value, "steps"),
    drawLearningCurves(timeChart, section, curveSelect.value, "seconds"),
  ]);
  curveSelect.addEventListener("change", drawSelectedCurves);
  return Promise.all([drawSelectedCurves(), drawFinalReturns(finalReturnChart, section)]);
}

async function drawPage() {
  for (const [index, section] of SECTIONS.entries()) {
    await drawSection(document.getElementById(`section${index}`), section);
    // Yielding to the event loop keeps a long page responsive.
    await new Promise((resolve) => setTimeout(resolve));
  }
  document.body.dataset.drawn = true;
}

drawPage();
