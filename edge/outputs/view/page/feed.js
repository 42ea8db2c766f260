// The connection to the daemon, kept up for as long as the page is in sight.

const RETRY_MS = 1000;
const SILENCE_MS = 3000; // a dead tunnel or a hung daemon gives no error
const BACKLOG_S = 2; // a slow tunnel queues minutes of steps, which a new connection skips

export function follow({ layout, step, lost }) {
  let feed, timer;

  function after(ms, action) {
    clearTimeout(timer);
    timer = setTimeout(action, ms);
  }

  function fail() {
    feed.close();
    lost();
    after(RETRY_MS, connect);
  }

  function connect() {
    feed?.close();
    clearTimeout(timer);
    if (document.hidden) return; // a forgotten tab costs the robot nothing
    feed = new EventSource("feed");
    feed.onerror = fail;
    after(SILENCE_MS, fail);
    let leastAge = Infinity; // the two clocks need not agree
    feed.addEventListener("layout", (event) => layout(JSON.parse(event.data)));
    feed.addEventListener("step", (event) => {
      const data = JSON.parse(event.data);
      const age = performance.now() / 1000 - data.line.time;
      if (age < leastAge) leastAge = age;
      if (age > leastAge + BACKLOG_S) return connect();
      after(SILENCE_MS, fail);
      step(data);
    });
  }

  document.addEventListener("visibilitychange", connect);
  connect();
}
