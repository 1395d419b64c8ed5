"""Takes the pictures in Resources/Screenshots, on phantoms: `python -m host.pictures [FOLDER]`, from Testing/."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageQt

from host.shell import CHECKOUT, Shell
from host.user import User

PANEL_WIDTH = 440


def panel_picture(user):
    window = user.shell.window
    window.setFixedWidth(PANEL_WIDTH)
    user.tick()
    window.resize(PANEL_WIDTH, window.layout().totalHeightForWidth(PANEL_WIDTH))
    user.tick()
    return np.array(ImageQt.fromqpixmap(window.grab()).convert("RGB"))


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
    """256 colours keep the file small. Covering the range of colours, not their numbers, keeps thin lines true."""
    picture = Image.fromarray(pixels)
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(path, optimize=True)


def fetal(shell, folder):
    user = User(shell, "FetalHeartTracker")
    user.click("sampleButton")
    user.click("trackButton")
    user.choose("bestFrameBox", "4C")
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


def main(folder=CHECKOUT / "Resources" / "Screenshots"):
    with tempfile.TemporaryDirectory() as home:
        shell = Shell(Path(home))
        shell.application.setFont(shell.qt.QFont("DejaVu Sans", 8))
        shell.load_modules()
        try:
            fetal(shell, Path(folder))
            tee(shell, Path(folder))
        finally:
            shell.quit()
        assert not shell.messages, shell.messages


if __name__ == "__main__":
    main(*sys.argv[1:])
