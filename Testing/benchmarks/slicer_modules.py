"""The Slicer modules on the test host: start-up, stalls, the overlay, and the time from a drag to its new track."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.in_slicer import MODULES, slicer_shell
from benchmarks.timing import alone


def run():
    from echotrack.cases import Table  # not above, where it would warm the start-up that is timed

    return [Table("Slicer modules", ["measure", "ms", "target ms"], alone(measure)[0])]


def milliseconds(action):
    start = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - start)


def longest_stall(user, start_work):
    """The longest turn of the event loop while work is under way. The last, which shows the result, is left out."""
    turns = [milliseconds(start_work)]
    while user.logic.tasks.queue:
        time.sleep(0.002)
        turns.append(milliseconds(user.shell.application.processEvents))
    return max(turns[:-1])


def frame_change(user):
    browser = user.reading.browser
    frames = range(1, browser.GetNumberOfItems())
    return float(
        np.median([milliseconds(lambda frame=frame: browser.SetSelectedItemNumber(frame)) for frame in frames])
    )


def correction(user, role, frames):
    """The median over drags on several frames."""
    times = []
    for frame in frames:
        user.logic.go(frame)
        start = user.marker(role)[0]
        end = start + user.shell.views["Red"].node.GetSliceToRAS().MultiplyDoublePoint((1.5, 0, 0, 0))[:3]
        times.append(milliseconds(lambda start=start, end=end: user.drag(start, end)))
        assert frame in user.reading.state.result.anchors().frame
    return float(np.median(times))


def fetal_rows(user):
    import echotrack

    truth = echotrack.fetal.phantom(3, frame_count=600, planes=["4C", "LVOT", "3V"])[1]
    truth = replace(truth, anchored=np.full(len(truth), "", dtype=object))
    stalls = [
        longest_stall(user, lambda: user.logic.sample(seed=3, frame_count=600, planes=["4C", "LVOT", "3V"], wait=False))
    ]
    bare = frame_change(user)
    yield "A 600-frame overlay appears", milliseconds(lambda: user.reading.take(truth)), 1500
    yield "The overlay, table and panel add to a frame change", frame_change(user) - bare, 2
    user.logic.undo()
    user.logic.calibrate(frames=(0, 299))
    stalls.append(longest_stall(user, lambda: user.logic.track(wait=False)))
    yield "Longest stall, opening and tracking 640x480x600", max(stalls), 100
    seen = user.reading.track.frame[user.reading.track.visible == 1]
    yield "From a drag to its new track, 300 frames", correction(user, "handles", seen[:: len(seen) // 5][:5]), 1000


def long_cine_rows(user):
    import samples

    user.logic.sample(size=(1024, 768), frame_count=2)  # warms the worker
    before, view = user.reading, user.shell.views["Red"].logic.GetBackgroundLayer()
    with tempfile.TemporaryDirectory() as folder:
        frames = np.broadcast_to(before.recording.frames[0], (2600, 768, 1024))
        path = samples.write_dicom(Path(folder) / "long", frames)

        def show_first_frame():
            user.logic.open(path, wait=False)
            user.until(lambda: view.GetVolumeNode() is not before.volume)

        first_ms, began = milliseconds(show_first_frame), time.perf_counter()
        stall_ms = longest_stall(user, lambda: None)
        yield "A 2 GB DICOM cine: its first frame", first_ms, 1000
        yield "  its longest stall", stall_ms, 100
        yield "  all of it", first_ms + 1000 * (time.perf_counter() - began), None


def tee_rows(user):
    stalls = [longest_stall(user, lambda: user.logic.sample(seed=3, size=(224, 176, 176), frame_count=19, wait=False))]
    stalls.append(longest_stall(user, lambda: user.logic.track(wait=False)))
    yield "Longest stall, opening and tracking 176x176x224x19", max(stalls), 100
    user.logic.align()
    yield (
        "From a drag to its new track, 19 volumes",
        correction(user, f"landmark-{b'left'.hex()}", range(1, 19, 4)),
        1000,
    )


def measure():
    from host.user import User

    with slicer_shell() as shell:
        rows = [("Loading both modules at start-up", milliseconds(shell.load_modules), 100)]
        for kind, rows_of in (("fetal", fetal_rows), ("fetal", long_cine_rows), ("tee", tee_rows)):
            user = User(shell, MODULES[kind])
            rows += rows_of(user)
            user.close_scene()
    return rows
