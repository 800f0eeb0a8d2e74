import pytest

from adesn.core.numeric.fingerprint import fingerprint

PARTS = """
import numpy as np
from adesn.core.numeric.jit import compiled

FACTOR = 2
PAIR = np.dtype([("a", "f8"), ("b", "f8")])

@compiled
def scaled(x):
    "Twice."
    return FACTOR * x + 0 * (PAIR is None)

def plain():
    return 1
"""


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("FACTOR = 2", "FACTOR = 2.0", True),
        ("FACTOR * x", "FACTOR + x", True),
        ('("a", "f8"), ("b", "f8")', '("b", "f8"), ("a", "f8")', True),
        ("import compiled", "import inlined as compiled", True),
        ("Twice.", "Doubled.", False),
        ("return 1", "return 2", False),
    ],
)
def test_a_fingerprint_covers_what_the_kernel_uses_and_no_more(old, new, changes):
    def digest(source):
        scope = {"__name__": "parts"}
        exec(f"{source}\ndef kernel(x): return scaled(x)", scope)
        return fingerprint(scope["kernel"])

    assert old in PARTS
    assert (digest(PARTS.replace(old, new)) != digest(PARTS)) == changes
