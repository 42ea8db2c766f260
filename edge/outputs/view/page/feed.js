// The connection to the daemon, kept up for as long as the page is in sight.

const RETRY_MS = 1000;
const SILENCE_MS = 3000; // a dead tunnel or a hung daemon gives no error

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
    for (const [name, take] of Object.entries({ layout, step })) {
      feed.addEventListener(name, (event) => {
        after(SILENCE_MS, fail);
        take(JSON.parse(event.data));
      });
    }
  }

  document.addEventListener("visibilitychange", connect);
  connect();
}
