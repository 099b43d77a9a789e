"""Digests of array-like objects that cannot be read."""

import torch

from dqn.utils.object_content import compute_array_digest


def test_unreadable_array_has_no_digest_and_a_huge_one_is_described_by_its_shape():
    assert compute_array_digest(torch.eye(2).to_sparse()) is None
    assert compute_array_digest(torch.zeros(1).expand(10**6, 10**6)) == "(1000000, 1000000)"
