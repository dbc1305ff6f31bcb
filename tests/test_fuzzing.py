"""A short, seeded round of tests/fuzz.py."""

import random
from contextlib import suppress

from fuzz import damaged, targets

from modeling_cgps_aux import InputError


def test_each_parser_reads_its_good_input_and_refuses_damage_with_our_own_error(tmp_path):
    rng = random.Random(0)
    for name, good, read in targets():
        (path := tmp_path / name).write_bytes(good)
        assert read(path), name
        for _ in range(5):
            path.write_bytes(damaged(good, rng))
            with suppress(InputError):
                read(path)
