"""Takes the pictures in Resources/Screenshots, on phantoms: `python -m host.pictures [FOLDER]`, from Testing/."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageQt

from host import diagrams
from host.shell import CHECKOUT, MODULES, Shell
from host.user import User

PANEL_WIDTH = 440


def panel_picture(user, width=PANEL_WIDTH):
    user.narrow_panel(width)
    return np.array(ImageQt.fromqpixmap(user.shell.panels.grab()).convert("RGB"))


def views_picture(user, rows, width, height):
    """The named views in a grid, as Slicer's engine renders them."""
    size = width // len(rows[0]), height // len(rows)
    views = user.shell.views
    for row in rows:
        for name in row:
            views[name].resize(*size)
    user.logic.show()

    def framed(name):
        return np.pad(views[name].picture()[1:-1, 1:-1], [(1, 1), (1, 1), (0, 0)], constant_values=70)

    return np.vstack([np.hstack([framed(name) for name in row]) for row in rows])


def beside(user, rows, width):
    panel = panel_picture(user)
    views = views_picture(user, rows, width, len(panel))
    return np.hstack([panel[: len(views)], views])


def save(pixels, path):
    """A palette keeps the file small: 86 even greys for the scan, and the rest for what has colour."""
    has_colour = np.ptp(pixels, axis=2) > 0
    colours = Image.fromarray(pixels[has_colour][None]).quantize(170, Image.Quantize.MAXCOVERAGE)
    indices = pixels[..., 0] // 3
    indices[has_colour] = 86 + np.array(colours)[0]
    picture = Image.fromarray(indices)
    picture.putpalette([*np.repeat(np.arange(86) * 3, 3).tolist(), *colours.getpalette()[: 170 * 3]])
    picture.save(path, optimize=True)


def fetal(shell, folder):
    user = User(shell, "FetalHeartTracker")
    user.click("sampleButton")
    user.click("trackButton")
    track = user.reading.track
    late_systole = np.where(track.view == "4C", np.abs(track.phase_rad - 2.2), np.inf)
    user.click_strip(user.panel.review.timeline, track.frame[np.nanargmin(late_systole)])
    save(views_picture(user, [["Red"]], 560, 420), folder / "fetal-overlay.png")
    centre = user.marker("handles")[0]
    user.drag(centre, centre + np.array([0.7, 0.3, 0]))
    save(beside(user, [["Red"]], 840), folder / "fetal-panel.png")
    user.close_scene()


def tee(shell, folder):
    user = User(shell, "TEEAnatomyTracker")
    user.click("sampleButton")
    user.click("trackButton")
    user.click_strip(user.panel.review.timeline, user.reading.summary["mid_systole_frame"] or 0)
    user.click("alignButton")
    save(views_picture(user, [["3D", "Red"]], 840, 420), folder / "tee-overlay.png")
    user.click("trajectoriesBox")
    save(beside(user, [["Red", "3D"], ["Green", "Yellow"]], 840), folder / "tee-panel.png")


def icon(shell, path):
    """The extension's icon: the two modules' own."""
    canvas = Image.new("RGBA", (128, 128))
    for name, corner in zip(MODULES, (0, 52), strict=True):
        drawn = shell.qt.QIcon(str(CHECKOUT / name / f"Resources/Icons/{name}.svg")).pixmap(76, 76)
        canvas.alpha_composite(ImageQt.fromqpixmap(drawn).convert("RGBA"), (corner, corner))
    canvas.save(path, optimize=True)


def main(folder=CHECKOUT / "Resources" / "Screenshots"):
    save(diagrams.fetal(), Path(folder) / "fetal-measurements.png")
    save(diagrams.tee(), Path(folder) / "tee-measurements.png")
    with tempfile.TemporaryDirectory() as home:
        shell = Shell(Path(home))
        shell.application.setFont(shell.qt.QFont("DejaVu Sans", 8))
        shell.load_modules()
        try:
            icon(shell, Path(folder).parent / "EchoTrack.png")
            fetal(shell, Path(folder))
            tee(shell, Path(folder))
        finally:
            shell.quit()
        assert not shell.messages, shell.messages


if __name__ == "__main__":
    main(*sys.argv[1:])
