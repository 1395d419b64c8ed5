import inspect
import re
import shutil

from host.shell import CHECKOUT

PAGE = (CHECKOUT / "docs/console.md").read_text()
# Called by the panel's machinery, not by users.
HOOKS = {"bring_up_to_date", "close", "dragged", "enter", "opening", "status", "tell", "tracked", "training_on"}


def test_the_pages_code_runs(fetal):
    names = {}
    for block in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(block, names)
    assert len(list(names["folder"].glob("*/summary.json"))) == 2
    shutil.rmtree(names["folder"])


def test_every_call_on_the_logics_is_on_the_page(fetal, tee):
    owners = type(fetal.logic), type(tee.logic), type(tee.logic.worklist)
    calls = {name for owner in owners for name, _ in inspect.getmembers(owner, inspect.isfunction)}
    assert {name for name in calls - HOOKS if not name.startswith("_")} == set(re.findall(r"`(\w+)\(", PAGE))
