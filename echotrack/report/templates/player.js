const [picture, caption, scrubber, play, speed] =
  ["picture", "caption", "scrubber", "play", "speed"].map(id => document.getElementById(id));
let shown = -1;

function label(index) {
  if (index === shown) return;
  const frame = frames[shown = scrubber.value = index];
  caption.textContent = `Frame ${frame.frame}: ${frame.caption}`;
  const along = (frame.frame - span.first + 0.5) / span.count;
  for (const playhead of document.querySelectorAll(".chart i")) {
    playhead.style.left = `${100 * (span.left + along * (span.right - span.left))}%`;
  }
}

function setPlaying(wanted) {
  play.textContent = wanted ? "Pause" : "Play";
  if (wanted) {
    picture.play().catch(() => play.textContent = "Play");
    return;
  }
  picture.pause();
  // The middle of the frame that the caption names, so that no rounding shows its neighbour.
  picture.currentTime = (shown + 0.5) * stepSeconds;
}

function stopAt(number) {
  label(Math.max(0, frames.findLastIndex(frame => frame.frame <= number)));
  setPlaying(false);
}

function tick() {
  if (!picture.paused) label(Math.min(Math.floor(picture.currentTime / stepSeconds), frames.length - 1));
  requestAnimationFrame(tick);
}

speed.onchange = () => picture.playbackRate = Number(speed.value);
play.onclick = () => setPlaying(picture.paused);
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

// Not every browser seeks within a data address.
const bytes = Uint8Array.from(atob(film.split(",")[1]), letter => letter.charCodeAt(0));
picture.src = URL.createObjectURL(new Blob([bytes], {type: "video/webm"}));
label(0);
setPlaying(frames.length > 1 && !matchMedia("(prefers-reduced-motion: reduce)").matches);
requestAnimationFrame(tick);
