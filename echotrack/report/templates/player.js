const [picture, caption, scrubber, play, speed] =
  ["picture", "caption", "scrubber", "play", "speed"].map(id => document.getElementById(id));
const duration = (frames.at(-1).time - frames[0].time) * frames.length / Math.max(frames.length - 1, 1);
let shown = -1, elapsed = 0, lastTick = null, playing = false;

function show(index) {
  if (index === shown) return;
  const frame = frames[shown = scrubber.value = index];
  picture.src = frame.picture;
  caption.textContent = `Frame ${frame.frame}: ${frame.caption}`;
  const along = (frame.frame - span.first + 0.5) / span.count;
  for (const playhead of document.querySelectorAll(".chart i")) {
    playhead.style.left = `${100 * (span.left + along * (span.right - span.left))}%`;
  }
}

function setPlaying(wanted) {
  playing = wanted && frames.length > 1;
  play.textContent = playing ? "Pause" : "Play";
  elapsed = frames[shown].time - frames[0].time;
}

function stopAt(number) {
  show(Math.max(0, frames.findLastIndex(frame => frame.frame <= number)));
  setPlaying(false);
}

function tick(now) {
  if (playing && lastTick !== null) {
    elapsed = (elapsed + speed.value * (now - lastTick) / 1000) % duration;
    show(frames.findLastIndex(frame => frame.time - frames[0].time <= elapsed));
  }
  lastTick = now;
  requestAnimationFrame(tick);
}

play.onclick = () => setPlaying(!playing);
scrubber.oninput = () => stopAt(frames[scrubber.value].frame);
function step(by) {
  stopAt(frames[(shown + by + frames.length) % frames.length].frame);
}

const clicks = {
  "previous-frame": () => step(-1),
  "next-frame": () => step(1),
  "previous-beat": () => stopAt(beatStarts.findLast(start => start < frames[shown].frame) ?? beatStarts.at(-1)),
  "next-beat": () => stopAt(beatStarts.find(start => start > frames[shown].frame) ?? beatStarts[0]),
};
for (const [id, click] of Object.entries(clicks)) document.getElementById(id).onclick = click;
document.onkeydown = event => {
  const by = {ArrowLeft: -1, ArrowRight: 1}[event.key];
  if (by && !event.altKey && !event.metaKey && !event.target.matches("input, select")) step(by);
};
document.onclick = event => {
  const link = event.target.closest("[data-frame]");
  if (link) stopAt(Number(link.dataset.frame));
};
for (const chart of document.querySelectorAll(".chart")) {
  chart.onclick = event => {
    const box = chart.getBoundingClientRect();
    const along = ((event.clientX - box.left) / box.width - span.left) / (span.right - span.left);
    stopAt(span.first + along * span.count);
  };
}

show(0);
setPlaying(!matchMedia("(prefers-reduced-motion: reduce)").matches);
requestAnimationFrame(tick);
