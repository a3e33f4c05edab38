"""Two processes give lasting objects the same names just if they mean the same objects by them."""

import os
import subprocess
import sys

import pytest

NAMING = """
import attrs
from hocket._execute.confining import confined
from hocket._execute.settings import Settings
from hocket._execute.targets import resolve

@attrs.frozen
class Seat:
    name: str

NAMES = {"ann", "bob", "cy", "dee", "eve", "fay"}
SEATS = [Seat(name) for name in %s]

async def main():
    return NAMES, SEATS[0]

def names(harness):
    return harness.states.names.digest, harness.states.names.by_id[id(SEATS[0])]

print(confined(resolve(main), Settings(out=None), names))
"""


@pytest.mark.parametrize(("order", "different"), [("sorted(NAMES)", 1), ("NAMES", 2)])
def test_the_seed_of_hashes_matters_only_where_it_has_ordered_objects(order, different):
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", NAMING % order], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len({it.partition(b", ((")[2] for it in printed}) == len(printed) == different
