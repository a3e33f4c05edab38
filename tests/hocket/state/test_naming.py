"""Names of code, by which states are told apart."""

from hocket._state.digests import code_name


def test_code_is_named_by_its_constants_slices_among_them():
    code = (lambda: None).__code__
    constants = [slice(1, 2), slice(1, 3), (1, 2, None), (slice(1, 2),), code]
    names = [code_name(code.replace(co_consts=(it,))) for it in [*constants, slice(1, 2)]]
    assert len(set(names)) == len(constants)
    assert names[0] == names[-1]
