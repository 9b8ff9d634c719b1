"""Times pycute (`pip install nvidia-cutlass`) on the cases of the layout_algebra bench."""

import ast
import functools
import pathlib
import timeit

import pycute

CASES = pathlib.Path(__file__).parent.parent / "benches" / "layout_algebra.txt"
CALLS = 2000


def operand(text: str) -> object:
    if text.startswith("<"):
        return ast.literal_eval(f"({text[1:-1]},)")
    return pycute.Layout(*map(ast.literal_eval, text.split(":")))


for case in CASES.read_text().splitlines():
    operation, name, layout, tiler = case.split()
    run = functools.partial(getattr(pycute, operation), operand(layout), operand(tiler))
    seconds = min(timeit.repeat(run, number=CALLS, repeat=9)) / CALLS
    print(f"{operation + '/' + name:28} {seconds * 1e9:8.0f} ns  {run()}")
