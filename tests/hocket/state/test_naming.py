"""Names of code, by which states are told apart."""

from hocket._state.digests import code_name
from hocket._state.naming import Names
from hocket._state.ownership import Owners
from hocket._state.reach import Reach


class Box:
    def __init__(self, value):
        self.value = value


def test_code_is_named_by_its_constants_slices_among_them():
    code = (lambda: None).__code__
    constants = [slice(1, 2), slice(1, 3), (1, 2, None), (slice(1, 2),), code]
    names = [code_name(code.replace(co_consts=(it,))) for it in [*constants, slice(1, 2)]]
    assert len(set(names)) == len(constants)
    assert names[0] == names[-1]


def test_names_follow_values_only_where_a_set_could_swap_their_objects():
    def names(pid, member):
        roots = {"it": [[pid], {Box(member)}]}
        reach = Reach(Owners([]))
        reach.add(roots)
        named = Names(reach)
        return named.by_id[id(roots["it"])], named.digest

    (name, digest), (other_name, other_digest) = names(1, "a"), names(2, "a")
    assert name == other_name != names(1, "b")[0]
    assert digest != other_digest  # So a stopped proof is not continued.
