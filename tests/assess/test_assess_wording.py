"""The words of `assess` never contradict its numbers. Each property reads the words back, as a reader would."""

import math
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from biasvar._assess.advice import Aim, Gain, recommendation
from biasvar._assess.tables import with_interval
from biasvar._text.numbers import number

NAMES = ("the coefficients", "prediction at your rows", "prediction of new rows")
SIZE = r"(over 99|under 0\.001|[\d.]+)%"


def gain(estimate, reach=1e-9):
    return Gain(estimate, estimate - reach, estimate + reach)


sizes = (
    st.floats(-9, -1e-9).map(lambda power: 10**power) | st.floats(0.0098, 0.0102) | st.floats(0.98, 0.99999)
)
estimates = sizes | sizes.map(lambda size: -size) | st.floats(-500, -0.9) | st.just(0.0)
gains = st.builds(gain, estimates, sizes | st.just(math.nan))
truths = st.lists(gains, min_size=1, max_size=4)


def read(text):
    """The least and the greatest gain that a phrase such as "3% more to 10% less error" states."""
    if "a change of under 0.001%" in text:
        return 0, 0
    first, side, last, direction = re.search(
        rf"(?:{SIZE} (more )?to )?{SIZE} (less|more) error", text
    ).groups()
    sign = 1 if direction == "less" else -1

    def share(size):
        return {"over 99": 1, "under 0.001": 0}[size] if " " in size else float(size) / 100

    return sorted([share(first or last) * (-1 if side else sign), share(last) * sign])


def is_clear(each):
    return abs(each.estimate) >= 0.01 and (each.low > 0 or each.high < 0)


@given(truths)
@example([gain(0.002), gain(0.014)])
@example([gain(-0.008), gain(-0.03)])
@example([gain(0.00996)])
def test_a_verdict_agrees_with_its_figures(found):
    text = Aim("", found).verdict
    words, (least, most), values = text.split(", with ")[0], read(text), [each.estimate for each in found]
    assert [least, most] == pytest.approx([min(values), max(values)], rel=0.05, abs=1e-5)
    if "helps" in words:
        assert most >= 0.01 and any(each.low > 0 for each in found)
    if "hurts" in words:
        assert least <= -0.01 and any(each.high < 0 for each in found)
    if words == "ridge helps":
        assert least >= 0.01 and all(each.low > 0 for each in found)
    if words == "ridge hurts":
        assert most <= -0.01 and all(each.high < 0 for each in found)
    if "changes little" in words:
        assert ("helps" in words or most <= 0.05) and ("hurts" in words or least >= -0.05)
    if "uncertain" in words or "unsettled" in words:
        assert not all(map(is_clear, found))
    else:  # no clear gain or loss goes unsaid
        assert all(("helps" if each.estimate > 0 else "hurts") in words for each in filter(is_clear, found))


@given(st.tuples(truths, truths, st.lists(gains, min_size=1, max_size=1)))
def test_each_aim_gets_one_piece_of_advice_that_its_figures_bear_out(found):
    by_name = dict(zip(NAMES, found, strict=True))
    sentences = recommendation([Aim(*each) for each in by_name.items()], "ridge").split(". ")
    for name, own in by_name.items():
        (sentence,) = [each for each in sentences if name in each]
        values = [each.estimate for each in own]
        if all(is_clear(each) and each.estimate > 0 for each in own):
            assert sentence.startswith("Use ridge")
        if all(is_clear(each) and each.estimate < 0 for each in own):
            assert sentence.startswith("Keep least squares")
        if sentence.startswith("Use ridge"):
            assert any(each.low > 0 for each in own) and min(values) > -0.05
        if sentence.startswith("Keep least squares"):
            assert any(each.high < 0 for each in own) and max(values) < 0.05
        if sentence.startswith("Either"):
            assert max(map(abs, values)) < 0.05


@given(gains)
@example(gain(4e-5, 1e-6))
def test_a_change_is_printed_with_its_sign_and_inside_its_interval(each):
    printed = [
        float(text) for text in re.findall(r"[-+]?[\d.]+(?:e[-+]\d+)?", with_interval(each).replace(",", ""))
    ]
    exact = [-100 * share for share in (each.estimate, each.high, each.low) if not math.isnan(share)]
    assert [(value > 0, value < 0) for value in printed] == [(value > 0, value < 0) for value in exact]
    assert printed == pytest.approx(exact, rel=0.34) and printed == pytest.approx(exact, abs=0.051)
    if len(printed) == 3:
        assert printed[1] <= printed[0] <= printed[2]


@given(st.floats(-1e100, 1e100, allow_subnormal=False))
def test_a_number_keeps_four_digits(value):
    assert float(number(value)) == pytest.approx(value, rel=5.01e-4, abs=0)
