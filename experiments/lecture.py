"""All the figures of a lecture on bias, variance and ridge regression, one or more for each of its statements.

python experiments/lecture.py [-o results/lecture] [--format pdf]
python experiments/lecture.py --gallery      # the small PNGs of docs/gallery.md instead
"""

import argparse
import functools
import io
import time
import warnings
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from PIL import Image

import biasvar
from biasvar import plots

ROOT = Path(__file__).parent.parent


def conditioning(result, figure):
    """A figure of one's own, straight from the result's labelled arrays."""
    ridge = result["estimators/ridge"]
    figure.set(size_inches=(3.5, 2.6), layout_engine="constrained")
    ax = figure.add_subplot(xlabel="penalty λ", ylabel="condition number of σ²λI + ΦᵀΦ")
    ax.loglog(ridge["lam"], ridge["condition_number"], color="black", lw=1.1)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


# The file's name, the config, the figure and its options.
LECTURE = [
    ("T01_penalty_lowers_the_condition_number", "ridge", conditioning, {}),
    ("T02_error_is_bias_and_variance", "dartboard", plots.dartboard, {}),
    ("T02_coefficient_error", "ridge", plots.tradeoff, {"metric": "mse"}),
    ("T03_ols_is_unbiased", "constrained", plots.dartboard, {"estimators": "ols"}),
    ("T04_bias_of_ridge", "ridge", plots.coefficients, {"norm": False}),
    ("T05_variance_of_ridge", "ridge", plots.filters, {}),
    ("T06_prediction_error", "ridge", plots.tradeoff, {"metric": "pred_error"}),
    ("T06_simulation_agrees_with_theory", "ridge", plots.agreement, {}),
    ("T07_matrix_order_gives_prediction_order", "constrained", plots.dominance, {}),
    ("T08_the_bound", "ridge", plots.dominance, {}),
    ("T08_the_bound_on_a_random_design", "random_design", plots.tradeoff, {}),
    ("T09_gradient_descent", "descent", plots.descent, {}),
    ("T10_constraint", "constrained", plots.constraint, {}),
    ("T11_filter_factors", "shrinkage", plots.filters, {}),
    (
        "T12_only_the_norm_must_shrink",
        "shrinkage",
        plots.coefficients,
        {"estimators": "ridge", "along": "lam"},
    ),
    ("T13_underfit_to_overfit", "overfitting", plots.fits, {}),
    ("T13_where_the_error_lies", "overfitting", plots.pointwise, {}),
    ("T13_training_error_misleads", "overfitting", plots.tradeoff, {}),
    ("T13_cures", "cures", plots.fits, {"estimators": ["ols", "degree", "loo"]}),
    ("T13_choosing_the_penalty", "tuning", plots.selection, {"estimators": ["kfold", "evidence"]}),
    ("T13_rules_compared", "tuning", plots.comparison, {}),
    ("T13_losses_of_the_cures", "cures", plots.losses, {}),
]

# The config that docs/gallery.md draws each figure from, with its default options.
GALLERY = {
    "tradeoff": "ridge",
    "dominance": "ridge",
    "agreement": "ridge",
    "dartboard": "dartboard",
    "fits": "overfitting",
    "pointwise": "overfitting",
    "coefficients": "ridge",
    "filters": "shrinkage",
    "constraint": "constrained",
    "descent": "descent",
    "selection": "cures",
    "comparison": "rules",
    "losses": "double_descent",
}


@functools.cache
def result_of(config):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*safe threshold")  # descent.yaml passes it on purpose
        return biasvar.run(ROOT / "configs" / f"{config}.yaml")


def drawn(config, draw, options):
    figure = Figure()
    draw(result_of(config), figure, **options)
    return figure


def write_lecture(folder, format):
    for name, config, draw, options in LECTURE:
        with matplotlib.rc_context({"font.size": 8, "pdf.fonttype": 42}):
            drawn(config, draw, options).savefig(path := folder / f"{name}.{format}", dpi=300)
        print(path)


def write_gallery(folder):
    for name, config in GALLERY.items():
        drawn(config, getattr(plots, name), {}).savefig(content := io.BytesIO(), format="png", dpi=150)
        image = (
            Image.open(content)
            .convert("RGB")
            .quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
        )
        image.save(path := folder / f"{name}.png", optimize=True)
        print(path)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("-o", "--output", type=Path, help="by default results/lecture, or results/gallery")
    parser.add_argument("--format", choices=("png", "pdf", "svg"), default="pdf")
    parser.add_argument("--gallery", action="store_true", help="draw the gallery's images instead")
    arguments, start = parser.parse_args(), time.perf_counter()
    folder = arguments.output or Path("results") / ("gallery" if arguments.gallery else "lecture")
    folder.mkdir(parents=True, exist_ok=True)
    if arguments.gallery:
        write_gallery(folder)
    else:
        write_lecture(folder, arguments.format)
    print(f"{time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
