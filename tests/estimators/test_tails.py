import numpy as np
import pytest
from scipy import special

from estimators.tails import gamma_tails, users_reaching, z_with_tail


def test_the_normal_tail_is_inverted():
    tails = np.geomspace(1e-25, 0.5, 200)
    assert list(map(z_with_tail, tails)) == pytest.approx(-special.ndtri(tails), abs=1e-12)


@pytest.mark.parametrize("x", [1e-12, 0.3, 1, 7.5, 60, 401, 9000, 99_900, 2e5])
def test_gamma_tails_agree_with_scipy(x):
    near = np.rint(2 * (x + np.sqrt(x) * np.linspace(-12, 12, 97))) / 2
    shapes = np.concatenate([np.arange(1, 60) / 2, near[near > 0], [1e6, 1e18]])
    assert gamma_tails(shapes, float(x)) == pytest.approx(special.gammaincc(shapes, x), abs=2e-7)


def test_the_tail_of_a_huge_shape_is_normal():
    z = np.linspace(-10, 10, 41)
    assert gamma_tails(1e16 + 1e8 * z, 1e16) == pytest.approx(special.ndtr(z), abs=1e-6)


def test_users_reaching_a_count_agree_with_scipy():
    counts, means, users = 2.0 ** np.arange(12), np.geomspace(1e-4, 3000, 50), np.arange(50.0)
    expected = special.pdtrc(counts[:, None] - 1, means) @ users
    assert users_reaching(counts, means, users) == pytest.approx(expected)
