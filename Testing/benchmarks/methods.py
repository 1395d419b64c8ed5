"""The speed of the papers' own methods and of training, beside any peers. It takes about a quarter of an hour."""

from benchmarks import fetal_speed, tee_speed
from benchmarks.targets import table


def run():
    return [table("The papers' methods, and training", (fetal_speed.method_rows, tee_speed.method_rows))]
