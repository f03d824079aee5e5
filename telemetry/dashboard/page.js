// Names come from requests and replies. They reach the page only as text nodes:
// its policy forbids every way of turning a string into markup.
(() => {
  "use strict";
  const DAY = 86400, REFRESH_MS = 2000;
  const $ = id => document.getElementById(id);
  const colour = name => getComputedStyle(document.documentElement).getPropertyValue("--" + name).trim();
  const whole = new Intl.NumberFormat("en", {maximumFractionDigits: 0}).format;
  const short = new Intl.NumberFormat("en", {notation: "compact", maximumFractionDigits: 1}).format;
  const percent = new Intl.NumberFormat("en", {style: "percent", maximumFractionDigits: 1}).format;
  const clock = (time, seconds) => new Date(time).toLocaleTimeString("en-GB", {timeStyle: seconds ? "medium" : "short"});
  const date = (time, year) => new Date(time).toLocaleDateString("en-GB", {timeZone: "UTC", day: "numeric", month: "short", year});

  function duration(ms) {
    const s = Math.max(Math.round(ms / 1000), 0);
    if (s < 120) return s + " s";
    if (s < 7200) return Math.round(s / 60) + " min";
    return s < 2 * DAY ? Math.round(s / 3600) + " h" : Math.round(s / DAY) + " days";
  }

  function el(tag, className, ...children) {
    const e = document.createElement(tag);
    if (className) e.className = className;
    e.append(...children);
    return e;
  }

  // fill leaves what has not changed alone, so that it can be selected.
  function fill(id, ...children) {
    const next = $(id).cloneNode();
    next.append(...children);
    if (!next.isEqualNode($(id))) $(id).replaceChildren(...next.childNodes);
  }

  function bar(share, tint) {
    const inner = el("div");
    inner.style.width = 100 * Math.min(Math.max(share || 0, 0), 1) + "%";
    inner.style.background = `var(--${tint})`;
    return el("div", "bar", inner);
  }

  const labelled = (name, figure, ...rest) => el("div", "", el("p", "", el("span", "", name), el("b", "", figure)), ...rest);

  const plots = new Map();

  // draw shows series of {label, values, tint, ...uPlot's options}, or nothing.
  function draw(id, times, series, {height = 190, daily, top, value = whole, tick = short} = {}) {
    const key = JSON.stringify([colour("text"), series.map(s => s.label)]);
    const data = [times, ...series.map(s => s.values)];
    const old = plots.get(id);
    if (old?.key === key) return old.plot.setData(data);
    old?.plot.destroy();
    plots.delete(id);
    if (!series.length) return;
    const axis = {stroke: colour("soft"), font: "11px system-ui, sans-serif", ticks: {show: false}, grid: {stroke: colour("line"), width: 1}};
    const plot = new uPlot({
      width: $(id).clientWidth, height,
      padding: [8, 28, 0, 0],
      tzDate: daily ? t => uPlot.tzDate(new Date(t * 1000), "Etc/UTC") : undefined,
      cursor: {y: false, drag: {x: false}},
      scales: {
        x: {range: (_, min, max) => daily ? [min - DAY, Math.max(max + DAY, min + 7 * DAY)] : [Math.min(min, max - 120), max]},
        y: {range: (_, min, max) => [0, top ?? Math.max(max * 1.08, 4)]},
      },
      axes: [
        {
          ...axis, size: 26, space: 72, grid: {show: false},
          incrs: daily ? [1, 2, 7, 14, 28, 56].map(n => n * DAY) : [10, 30, 60, 120, 300, 600, 900, 1800, 3600, 6 * 3600, DAY],
          values: (_, ticks, i, space, step) => ticks.map(t => daily ? date(t * 1000) : clock(t * 1000, step < 60)),
        },
        {...axis, size: 46, space: 32, incrs: [...Array(16).keys()].flatMap(e => [1, 2, 5].map(n => n * 10 ** e)), values: (_, ticks) => ticks.map(t => tick(t))},
      ],
      legend: {markers: {width: 0, fill: (_, i) => colour(series[i - 1].tint)}},
      series: [
        {value: (_, t) => t == null ? "" : daily ? date(t * 1000) : clock(t * 1000, true)},
        ...series.map(({values, tint, opacity, ...rest}) => ({
          stroke: colour(tint), fill: opacity && `color-mix(in srgb, ${colour(tint)} ${opacity}%, transparent)`,
          width: 1.75, points: {show: false}, value: (_, v) => v == null ? "" : value(v), ...rest,
        })),
      ],
    }, data, $(id));
    plots.set(id, {key, plot});
  }

  function showTiles(s) {
    const tile = (id, figure, note) => { fill(id, figure); fill(id + "-note", note); };
    const oldest = Math.max(0, ...s.buckets.map(b => b.oldest_wait_ns ?? 0));
    tile("requests", whole(s.requests), `${whole(s.refused)} refused, ${whole(s.cancelled)} cancelled`);
    tile("sent", whole(s.sent), `${whole(s.retries)} retries, ${whole(s.spent)} spent`);
    tile("saved", whole(s.saved.total), `${percent(s.saved.total / (s.saved.total + s.spent) || 0)} of a call per request`);
    tile("hit-rate", percent(s.hit_rate), `${whole(s.hits)} fresh, ${whole(s.stale)} stale`);
    tile("throttled", percent(s.throttled_share), `${whole(s.throttled)} calls, ${duration(s.asked_wait_ns / 1e6)} of waits`);
    tile("queued", whole(s.queued), `${whole(s.in_flight)} in flight` + (oldest ? `, oldest ${duration(oldest / 1e6)}` : ""));
  }

  function showCharts(c, s) {
    const tints = ["good", "blue", "warn", "violet", "grey"], paths = uPlot.paths.stepped({align: -1});
    const share = v => whole(v) + "%", busy = s.apis.length > 0;
    draw("left-chart", c.times, c.left.map((q, i) => ({label: q.title, values: q.values, tint: tints[i], opacity: 7,
      points: {show: u => u.data[i + 1].at(-2) == null}})), // a lone figure makes no line
      {top: 100, value: share, tick: share});
    draw("calls-chart", c.times, busy ? [
      {label: "Requests", values: c.requests, tint: "grey", opacity: 18, width: 1, paths},
      {label: "Sent", values: c.sent, tint: "blue", opacity: 35, width: 1.25, paths},
      {label: "429s", values: c.throttled.map(n => n || null), tint: "bad", opacity: 80, paths},
    ] : []);
    draw("queue-chart", c.times, busy ? [
      {label: "Queued", values: c.queued, tint: "warn", opacity: 20},
      {label: "In flight", values: c.in_flight, tint: "blue"},
    ] : [], {height: 170});
  }

  function showSavers(saved) {
    const rows = [
      ["Cache", saved.cache], ["Merging", saved.merging], ["Batching", saved.batching], ["Free 304s", saved.revalidation],
      ["Retries and other overhead", -saved.overhead || 0],
    ];
    const most = Math.max(...rows.map(([, n]) => Math.abs(n)));
    fill("savers", ...(most ? rows : []).map(([name, n]) => labelled(name, whole(n), bar(Math.abs(n) / most, n < 0 ? "warn" : "good"))));
  }

  function showQuotas(quotas, now) {
    fill("quotas", ...quotas.map(q => {
      const left = q.remaining / q.limit, reset = Date.parse(q.reset) - now, pause = Date.parse(q.paused_until) - now;
      const notes = [reset > 0 && "resets in " + duration(reset), pause > 0 && "paused for " + duration(pause), q.queued && whole(q.queued) + " queued"];
      return labelled(q.title, `${whole(q.remaining)} of ${whole(q.limit)}`,
        bar(left, left < 0.2 ? "bad" : "good"), el("small", "", notes.filter(Boolean).join(", ")));
    }));
  }

  function showTable(id, title, accounts, name) {
    const row = (tag, ...cells) => el("tr", "", ...cells.map(c => el(tag, "", ...[c].flat())));
    fill(id, ...(accounts.length ? [el("table", "rows",
      row("th", title, "Requests", "Hit rate", "Spent", "429s", "Saved"),
      ...accounts.map(a => row("td", [...name(a), bar(a.spent / accounts[0].spent, "blue")],
        whole(a.requests), percent(a.hit_rate), whole(a.spent), whole(a.throttled), whole(a.saved.total))),
    )] : []));
  }

  function forecast(t, today, persist) {
    if (!t.line) return ["A forecast needs three whole days" + (persist ? "." : ", and a store to outlast a restart.")];
    const growth = Math.round(t.line.growth);
    const pace = growth ? `Daily use ${growth > 0 ? "grows" : "falls"} by ${whole(Math.abs(growth))} a day` : "Daily use is steady";
    if (!t.allowed) return [pace + ". No limit is known."];
    const limit = `the limit of ${whole(t.allowed)} a day`;
    if (!t.reaches) return [`${pace} and stays below ${limit} for the next year.`];
    if (Date.parse(t.reaches) <= today * 1000) return [el("b", "", `Daily use has reached ${limit}.`)];
    return [`${pace} and reaches ${limit} on `, el("b", "", date(t.reaches, "numeric"))];
  }

  function showTrend({trends, persist}, now) {
    const chosen = $("trend-api").value, t = trends.find(t => t.api === chosen) ?? trends[0];
    fill("trend-api", ...trends.map(t => new Option(t.api, t.api)));
    $("trend-api").hidden = !t;
    const today = Math.floor(now / 1000 / DAY) * DAY;
    fill("forecast", ...(t ? forecast(t, today, persist) : []));
    if (!t) return draw("trend-chart", [], []);
    $("trend-api").value = t.api;
    const end = t.reaches ? Math.min(Date.parse(t.reaches) / 1000 + 2 * DAY, today + 60 * DAY) : today, days = [];
    for (let d = Math.min(t.days[0], today - 6 * DAY); d <= end; d += DAY) days.push(d);
    const on = values => days.map(d => values[t.days.indexOf(d)] ?? null), spent = on(t.spent);
    const without = on(t.saved).map((n, i) => n == null ? null : n + spent[i]);
    const bars = {width: 0, paths: uPlot.paths.bars({size: [0.7, 36]})};
    const expected = d => d < t.line.from ? null : Math.max(t.line.today + t.line.growth * (d - today) / DAY, 0);
    draw("trend-chart", days, [
      {label: "Without Ration", values: without, tint: "grey", opacity: 25, ...bars},
      {label: "Spent", values: spent, tint: "blue", opacity: 100, ...bars},
      t.line && {label: "Trend", values: days.map(expected), tint: "warn", dash: [6, 4]},
      // A limit far above the use would flatten the bars.
      t.allowed && (t.reaches || t.allowed < 10 * Math.max(...without)) && {label: "Limit", values: days.map(() => t.allowed), tint: "bad", width: 1.25},
    ].filter(Boolean), {daily: true});
  }

  let view;

  function show() {
    const s = view.stats, now = Date.parse(view.now);
    document.querySelector("main").hidden = false;
    fill("status", `Counting for ${duration(now - Date.parse(s.since))}, updated ${clock(now, true)}`);
    const alerts = s.alerts.slice(0, 5).map(a => el("li", "", el("time", "", clock(a.since)), a.message));
    fill("alerts", ...alerts, ...(s.alerts.length > 5 ? [el("li", "", `and ${s.alerts.length - 5} more`)] : []));
    showTiles(s);
    showCharts(view.charts, s);
    showSavers(s.saved);
    showQuotas(view.quotas, now);
    showTable("routes", "Route", s.routes, a => s.apis.length > 1 ? [a.route, el("small", "", a.api)] : [a.route]);
    showTable("workflows", "Workflow", s.workflows, a => [a.workflow ?? el("i", "", "no workflow")]);
    showTrend(view, now);
  }

  async function refresh() {
    // Without a user and password, which fetch refuses in a URL.
    const url = new URL(location.origin + location.pathname + location.search);
    url.searchParams.set("data", "");
    try {
      const reply = await fetch(url, {signal: AbortSignal.timeout(10000)});
      if (!reply.ok) throw new Error("status " + reply.status);
      view = await reply.json();
    } catch (e) {
      $("status").className = "lost";
      return fill("status", `No answer (${e.message})` + (view ? `: these figures are from ${clock(view.now, true)}` : ""));
    }
    $("status").className = "";
    show();
  }

  async function loop() {
    try {
      if (!document.hidden || !view) await refresh();
    } finally {
      setTimeout(loop, REFRESH_MS);
    }
  }

  $("trend-api").addEventListener("change", show);
  new ResizeObserver(() => requestAnimationFrame(() => {
    for (const [id, {plot}] of plots) {
      if (plot.width !== $(id).clientWidth) plot.setSize({width: $(id).clientWidth, height: plot.height});
    }
  })).observe(document.body);
  loop();
})();
