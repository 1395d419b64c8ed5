"""The commands and their options. Nothing heavy is imported here."""

import argparse
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from echotrack.methods import FETAL_METHODS, KEY_FRAMES, TEE_METHODS
from echotrack.version import __version__

OVERVIEW = """examples:
  echotrack demo
  echotrack inspect scans
  echotrack fetal track clip.mp4 --out results
  echotrack tee track tee.seq.nrrd --anchors hinges.csv --out results
  echotrack fetal phantom --out phantoms --count 4
  echotrack fetal train phantoms --out model.npz
  echotrack fetal phantom --out unseen --test-set --count 4
  echotrack fetal evaluate unseen --model model.npz
  echotrack fetal convert clip.tk --out clip.csv
  echotrack study results --reference ct.csv
  echotrack share results --out shareable

A research tool, not a medical device."""


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="echotrack",
        description="Tracks the fetal heart in 2D ultrasound, and the aortic hinges in 4D TEE.",
        epilog=OVERVIEW,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = _command(commands, "demo", "track one phantom of each kind, with animated overlays", "demo --out demo")
    _output(demo, "DIR", "where to write (default: %(default)s)", default=Path("echotrack-demo"))
    _fetal(commands)
    _tee(commands)

    inspect = _command(commands, "inspect", "list what is readable, with its size and calibration", "inspect scans")
    inspect.add_argument("inputs", nargs="+", type=Path, metavar="FOLDER", help="folders or files")
    inspect.add_argument("--as-sequence", action="store_true", help="the inputs are the frames of one recording")
    _output(inspect, "FILE", "also write the list as CSV", default=None)
    study = _command(
        commands, "study", "bring a study's tables, pages and agreement up to date", "study results --pairs pairs.csv"
    )
    study.add_argument("folder", type=Path, metavar="DIR", help="a folder that `track` wrote")
    study.add_argument("--pairs", type=Path, metavar="FILE", help="write the observers' paired measurements as CSV")
    study.add_argument("--reference", type=Path, metavar="FILE", help="a CSV of values measured by other means")
    study.add_argument("--recordings", type=Path, metavar="DIR", help="the folder that holds its recordings now")
    _overwrite(study)
    share = _command(commands, "share", "copy a study under pseudonyms, to hand over", "share results --out shareable")
    share.add_argument("folder", type=Path, metavar="DIR", help="a folder that `track` wrote")
    share.add_argument("--out", type=Path, metavar="DIR", required=True, help="a new folder for the copy")
    share.add_argument("--subjects", type=Path, metavar="FILE", help="a CSV of file and subject (default: numbers)")
    return parser


def option_of(setting: str) -> str:
    """The command's word for the setting of a remedy."""
    return f"echotrack {setting}" if setting in ("fetal", "tee") else f"--{setting.replace('_', '-')}"


def _fetal(commands: Any) -> None:
    track, convert = _kind(commands, "fetal", "the fetal heart in 2D cines", "clip.mp4", "clip.tk", "XY", FETAL_METHODS)
    track.add_argument("--radius", type=_positive, metavar="PX", help="the heart's radius (default: found)")
    track.add_argument("--particles", type=_count, metavar="N", help="the particle filter's size")
    track.set_defaults(own_options=("radius", "particles"))
    convert.add_argument("--recording", type=Path, metavar="FILE", help="the clip, for .tk and point lists")


def _tee(commands: Any) -> None:
    points = "hinges.mrk.json --anchor-frame 4"
    track, convert = _kind(commands, "tee", "the aortic hinges in 4D TEE", "tee.seq.nrrd", points, "IJK", TEE_METHODS)
    track.add_argument("--candidates", type=_count, metavar="N", help="candidates for each landmark and frame")
    track.add_argument("--fusion-weight", type=_fraction, metavar="W", help="optical flow's share in the fusion")
    track.set_defaults(own_options=("candidates", "fusion_weight"))
    for option in (name.replace("_", "-") for name in KEY_FRAMES):
        track.add_argument(f"--{option}", type=_whole, metavar="FRAME", help=f"your choice of {option}")
    convert.set_defaults(recording=None)


def _kind(
    commands: Any, kind: str, what: str, recording: str, labels: str, axes: str, methods: Iterable[str]
) -> tuple[argparse.ArgumentParser, argparse.ArgumentParser]:
    """Add the commands that both kinds have. `recording` and `labels` are for the examples."""
    example = f"{kind} track {recording} --out results"
    group = _parser(commands, kind, f"{what}: track, train, evaluate", example)
    group.set_defaults(kind=kind)
    actions = group.add_subparsers(required=True, metavar="COMMAND")
    track = _track(actions, example, list(methods))
    for parser in (track, _train(actions, kind), _evaluate(actions, kind)):
        spacing_help = "mm, in place of the file's"
        parser.add_argument("--spacing", type=_positive, nargs=len(axes), metavar=tuple(axes), help=spacing_help)
        parser.add_argument("--fps", type=_positive, metavar="F", help="frames a second, in place of the file's")
        parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    _phantom(actions, kind)
    convert = _command(actions, "convert", "convert a track to another format", f"{kind} convert {labels} --out a.csv")
    convert.add_argument("track", type=Path, metavar="TRACK", help="the file to read")
    _output(convert, "FILE", "the file to write", required=True)
    for parser in (track, convert):
        parser.add_argument("--anchor-frame", type=_whole, metavar="N", help="the frame of points that do not give one")
    return track, convert


def _track(actions: Any, example: str, methods: list[str]) -> argparse.ArgumentParser:
    parser = _command(actions, "track", "track recordings, or a whole study", example)
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="recordings, or folders to search")
    _output(parser, "DIR", "the folder for the results", required=True)
    parser.add_argument("--anchors", type=Path, metavar="FILE", help="values that you set, which the track keeps")
    _model(parser, "a model that `train` wrote (default: the bundled one)")
    parser.add_argument("--method", choices=methods, default=methods[0], help="default: %(default)s")
    parser.add_argument("--frames", type=_frame_range, metavar="FIRST:LAST", help="only these, counted from 0")
    parser.add_argument("--as-sequence", action="store_true", help="the inputs are the frames of one recording")
    parser.add_argument("--subjects", type=Path, metavar="FILE", help="a CSV of file and subject, for pseudonyms")
    parser.add_argument("--no-report", action="store_true", help="write no pages")
    return parser


def _train(actions: Any, kind: str) -> argparse.ArgumentParser:
    parser = _command(actions, "train", "train a model on accepted tracks", f"{kind} train dataset --out model.npz")
    _dataset(parser)
    _output(parser, "MODEL", "the model's file", required=True)
    parser.add_argument("--no-evaluate", action="store_true", help="skip the cross-validation that follows training")
    return parser


def _evaluate(actions: Any, kind: str) -> argparse.ArgumentParser:
    example = f"{kind} evaluate dataset --out evaluation.html"
    parser = _command(actions, "evaluate", "measure the error against accepted tracks", example)
    _dataset(parser)
    against = parser.add_mutually_exclusive_group()
    _model(against, "test this model, or `bundled`, on subjects new to it (default: cross-validate by subject)")
    against.add_argument("--compare", type=Path, metavar="DATASET", help="compare these annotations with DATASET's")
    _output(parser, "FILE", "also write the figures and tables as a page", default=None)
    return parser


def _phantom(actions: Any, kind: str) -> None:
    parser = _command(actions, "phantom", "write a simulated dataset", f"{kind} phantom --out phantoms --count 4")
    _output(parser, "DIR", "the dataset's folder", required=True)
    parser.add_argument(
        "--count", type=_count, metavar="N", help="how many subjects (default: 4, or the whole test set)"
    )
    parser.add_argument("--test-set", action="store_true", help="the frozen test set, on which no model is trained")


def _parser(commands: Any, name: str, summary: str, example: str) -> argparse.ArgumentParser:
    return commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=f"example:\n  echotrack {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def _command(commands: Any, name: str, summary: str, example: str) -> argparse.ArgumentParser:
    parser = _parser(commands, name, summary, example)
    parser.set_defaults(command=name)
    shared = parser.add_argument_group("options of every command")
    shared.add_argument("--seed", type=_whole, default=0, metavar="N", help="the same seed gives the same result")
    shared.add_argument("--threads", type=_count, metavar="N", help="cores to use (default: all)")
    return parser


def _output(parser: argparse.ArgumentParser, metavar: str, summary: str, **how: Any) -> None:
    parser.add_argument("--out", type=Path, metavar=metavar, help=summary, **how)
    _overwrite(parser)


def _overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace existing results that differ")


def _model(parser: Any, summary: str) -> None:
    parser.add_argument("--model", type=Path, metavar="FILE", help=summary)


def _dataset(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", type=Path, metavar="DATASET", help="a folder of subjects, or a reviewed study")


def _number(text: str, convert: Any, low: float, high: float, wanted: str) -> Any:
    try:
        value = convert(text)
    except ValueError:
        value = math.nan
    if not low <= value <= high:
        raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")
    return value


def _positive(text: str) -> float:
    return _number(text, float, 1e-6, 1e6, "a positive number, written with a decimal point")


def _fraction(text: str) -> float:
    return _number(text, float, 0, 1, "a number from 0 to 1")


def _count(text: str) -> int:
    return _number(text, int, 1, 10**6, "a whole number from 1 to a million")


def _whole(text: str) -> int:
    return _number(text, int, 0, 2**32 - 1, "a whole number, 0 or more")


def _frame_range(text: str) -> tuple[int, int]:
    first, colon, last = text.partition(":")
    if not (colon and first.isdecimal() and last.isdecimal() and int(first) <= int(last)):
        raise argparse.ArgumentTypeError(f"{text!r} is not FIRST:LAST, such as 0:99")
    return int(first), int(last)
