"""What `oneop check` says: its table, its notes, and the Python that repeats a failure."""

import re
import textwrap

import pytest
import torch
from places import built
from support import cli, edit, uses_check

import oneop
from oneop._check import domains
from oneop._hosts.torch.binding import binding_of

MISTAKES = built("mistakes")


def test_the_table():
    only = "--only", "^(softmax|softmax_unshifted|lone)$", "--only", "eager|NumPy|threads"
    done = cli("check", MISTAKES, *only, check=False)
    assert done.returncode == 1
    rows = {
        name: [cell.strip() for cell in cells.split("│")]
        for name, cells in re.findall(r"│ (\w+) +│(.*)│", done.stdout)
    }
    notes = dict(re.findall(r"^\((\d)\) (.*)", done.stdout, re.MULTILINE))

    def note_of(cell):
        return notes[re.search(r"\((\d)\)", cell)[1]]

    assert rows.keys() == {"softmax", "softmax_unshifted", "lone"}
    assert re.fullmatch(r"passed \d\d?%", rows["softmax"][0])
    assert note_of(rows["softmax"][2]) == "skipped: ThreadSanitizer needs the source folder"
    assert note_of(rows["lone"][0]).startswith("no reference: judged by its own float64 kernel")
    assert rows["softmax_unshifted"][0] == "FAILED"
    assert note_of(rows["softmax_unshifted"][1]) == "skipped: the kernel failed in eager"
    assert "Not run: gradient, compile" in done.stdout
    assert "\n    oneop.testing.check_call(oneop.load(" in done.stdout
    # Every operator's eager column is told before any other.
    assert re.findall(r"\] \w+, (\w+)", done.stderr)[:4] == ["eager"] * 3 + ["NumPy"]


def test_only_must_match_something():
    assert "the columns are eager, " in cli("check", MISTAKES, "--only", "zz", check=False).stderr
    assert "no regular expression" in cli("check", MISTAKES, "--only", "(", check=False).stderr


@uses_check
@pytest.mark.parametrize(
    ("name", "right", "column"),
    [
        ("softmax_online", "softmax", "eager"),  # with infinities
        ("axpy_ignores_row_gaps", "axpy", "eager"),  # with strides, and no wrong value to see
        ("largest_last_tie", "largest", "eager"),  # only on an exact tie
        ("gather_narrow_index", "gather", "eager"),  # from a file
        ("scale_dense_upstream", "scale", "gradient"),
        ("scale_narrow_sum", "scale", "gradient"),
    ],
)
def test_the_listing_repeats_a_failure_until_it_is_mended(cells, name, right, column):
    (cell,) = cells(MISTAKES, [(name, column)])
    with pytest.raises(AssertionError) as caught:
        exec(cell.repeat, {})
    assert str(caught.value).splitlines()[0] == cell.reason
    exec(cell.repeat.replace(f").{name},", f").{right},"), {})


def test_round_numbers_in_a_call_are_taken_to_be_on_their_ties():
    arguments = {"x": torch.arange(-3.5, 4), "z": torch.zeros(8)}
    with pytest.raises(AssertionError, match=r"y\[\d\] is -?[13], expected -?[02]"):
        oneop.testing.check_call(oneop.load(MISTAKES).round_half_away, arguments)


@uses_check
def test_a_call_that_the_reference_refuses_is_noted(cells):
    (cell,) = cells(MISTAKES, [("picky_reference", "eager")])
    assert cell.status == "passed"
    assert re.match(r"the reference refused \d+ calls.*\[0, \d\].*reference.py:\d+", cell.notes[0])


@uses_check
def test_a_broken_reference_fails_and_the_other_columns_still_run(cells):
    eager, numpy = cells(MISTAKES, [("broken_reference", key) for key in ("eager", "numpy")])
    assert (eager.status, numpy.status) == ("failed", "passed")
    assert re.search(r"nothing .* could be checked.*reference.py:\d+: AttributeError", eager.reason)


@uses_check
def test_a_slow_reference_is_spared_the_largest_calls(cells):
    (cell,) = cells(MISTAKES, [("slow_reference", "eager")])
    assert cell.status == "passed"
    assert cell.notes[0].startswith("the reference is too slow")


@uses_check
def test_values_that_nothing_judged_have_not_passed(cells):
    eager, gradient = cells(MISTAKES, [("lone_in_float", key) for key in ("eager", "gradient")])
    assert (eager.status, gradient.status) == ("skipped", "passed")
    assert eager.reason.endswith("but not values")
    assert "finite differences" in gradient.notes[0]


@uses_check
def test_a_hang_is_a_failure(cells):
    (cell,) = cells(MISTAKES, [("axpy_hangs", "eager")], patience=10)
    assert cell.reason == "no answer in 10 s"
    assert "infinit" in cell.call


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64, torch.int16])
@pytest.mark.parametrize("written", ["positive", "finite", (1, 7), (-torch.inf, -3), (0.1, 2.7)])
def test_a_domain_confines_any_values_and_keeps_those_inside(dtype, written):
    oneop.load(MISTAKES).axpy  # noqa: B018
    domain = domains.parse(binding_of("mistakes", "axpy").operator, "x", written)
    hard = torch.tensor([0, -0.0, 2, 1e-9, -1e4, 1e4, torch.nan, torch.inf, -torch.inf])
    given = torch.cat([hard if dtype.is_floating_point else hard[:6], 9 * torch.randn(999)]).to(
        dtype
    )
    least, most = {"positive": (1e-300, 1e300), "finite": (-1e300, 1e300)}.get(written, written)

    def is_inside(values):
        return (values.double() >= least) & (values.double() <= most) & values.isfinite()

    found = domain.confine(given)
    assert found.dtype == dtype
    assert is_inside(found).all()
    assert torch.equal(found[is_inside(given)], given[is_inside(given)])


@pytest.mark.parametrize("written", ["postive", (3, 1), "indices into axis 0 of w", 5])
def test_a_domain_that_means_nothing_is_refused(written):
    oneop.load(MISTAKES).axpy  # noqa: B018
    with pytest.raises(oneop.OneopError, match="mistakes::axpy: x: a domain is"):
        domains.parse(binding_of("mistakes", "axpy").operator, "x", written)


@uses_check
def test_a_domain_for_an_unknown_name_is_refused(cells, folder):
    with (folder / "reference.py").open("a") as file:
        file.write('DOMAINS = {"square_plus": {"input": "positive"}}\n')
    (cell,) = cells(cli("build", folder).stdout.strip(), [("square_plus", "eager")])
    assert "DOMAINS names ['input'], but the arguments are ['x', 'b']" in cell.reason


def test_the_sanitizers_name_the_line_of_a_read_past_an_input(folder):
    assert cli("check", "--sanitize", folder).stdout.count("passed") == 2
    kernel = """
        template <class T>
        void cpu(const oneop::Context&, oneop::In<T> x, oneop::Out<T> y) const {
          for (int64_t i = 0; i < y.count(); ++i) y.data[i] = element<double>(x.data[i + 1]);
        }
        template <class T>"""
    edit(folder / "square_plus.cc", "template <class T>", textwrap.dedent(kernel))
    edit(folder / "square_plus.cc", 'input("x")', 'input("x").contiguous()')
    report = cli("check", "--sanitize", folder, check=False).stdout
    assert re.search(r"on a read at square_plus.cc:1\d", report), report
