"""All the slides of a lecture on bias, variance and ridge regression, one or more for each of its statements.

python -m experiments.reproductions.lecture [-o results/lecture] [--format pdf]
python -m experiments.reproductions.lecture --gallery      # the small PNGs of docs/gallery.md instead
"""

import argparse
import functools
import time
import warnings
from pathlib import Path

from matplotlib.figure import Figure

import biasvar
from biasvar import plots

ROOT = Path(__file__).parents[2]


# The statement, the figure's title, its config, its function and its options.
LECTURE = [
    (1, "A penalty lowers the condition number", "ridge", plots.conditioning, {}),
    (2, "Low and high bias and variance", "dartboard", plots.dartboard, {}),
    (2, "Error is squared bias plus variance", "ridge", plots.tradeoff, {"metric": "mse"}),
    (3, "Least squares is unbiased", "constrained", plots.dartboard, {"estimators": "ols"}),
    (4, "A penalty adds bias", "ridge", plots.coefficients, {"norm": False}),
    (5, "A penalty lowers the variance in every direction", "ridge", plots.filters, {}),
    (6, "Prediction error adds the noise", "ridge", plots.tradeoff, {"metric": "pred_error"}),
    (6, "Simulation agrees with theory", "ridge", plots.agreement, {}),
    (7, "A smaller error matrix predicts better", "constrained", plots.dominance, {}),
    (8, "Up to the bound ridge is no worse", "ridge", plots.dominance, {}),
    (8, "The bound holds on a random design", "random_design", plots.tradeoff, {}),
    (9, "Gradient descent needs a safe step", "descent", plots.descent, {}),
    (9, "The steps of gradient descent", "iterates", plots.iterates, {}),
    (10, "A constraint acts as a penalty", "constrained", plots.constraint, {}),
    (11, "Unstable directions are damped first", "shrinkage", plots.filters, {}),
    (12, "Only the norm must shrink", "shrinkage", plots.coefficients, {"estimators": "ridge"}),
    (13, "From underfit to overfit", "overfitting", plots.fits, {}),
    (13, "Where the error lies", "overfitting", plots.pointwise, {}),
    (13, "Training error misleads", "overfitting", plots.training, {}),
    (13, "Cures for overfitting", "cures", plots.fits, {"estimators": ["ols", "degree", "loo"]}),
    (13, "The losses of the cures", "cures", plots.losses, {}),
    (13, "Choosing the penalty", "tuning", plots.selection, {"estimators": "kfold"}),
    (13, "Rules for the penalty compared", "tuning", plots.comparison, {}),
]

# The config that docs/gallery.md draws each figure from, and the options that are not the default.
GALLERY = {
    "trace": "diabetes",
    "tradeoff": "ridge",
    "dominance": "ridge",
    "agreement": "ridge",
    "metrics": "shrinkage",
    "dartboard": "dartboard",
    "fits": "overfitting",
    "pointwise": "overfitting",
    "training": "overfitting",
    "calibration": "events_per_variable sweep.design.n=[75,250]",
    "conditioning": "ridge",
    "iterates": "iterates",
    "coefficients": "ridge",
    "filters": "shrinkage",
    "constraint": "constrained",
    "descent": "descent",
    "selection": "cures",
    "optimism": "optimism",
    "comparison": "rules",
    "losses": "double_descent sweep.features.count=[10,30,38,40,42,50,100]",
    "coverage": "ridge_intervals",
    "zipper": "ridge_intervals",
    "curves": "rules",
    "nested_loop": "rules",
}
GALLERY_OPTIONS = {"curves": {"metric": "mse"}, "nested_loop": {"metric": "mse_ratio"}}


@functools.cache
def result_of(config):
    """`config` is a name in configs/, then any KEY=VALUE to set. "diabetes" is that table's assessment."""
    if config == "diabetes":
        from sklearn.datasets import load_diabetes

        return biasvar.assess(load_diabetes(as_frame=True, scaled=False).frame, response="target").result
    name, *overrides = config.split()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*safe threshold")  # descent.yaml passes it on purpose
        return biasvar.run(ROOT / "configs" / f"{name}.yaml", overrides=overrides)


def write_lecture(folder, format):
    for statement, title, config, draw, options in LECTURE:
        result = result_of(config).copy()
        result.attrs["title"] = title
        path = folder / f"T{statement:02}_{title.lower().replace(' ', '_')}.{format}"
        with plots.style("slides"):
            draw(result, figure := Figure(), **options)
            figure.savefig(path)
        print(path)


def write_gallery(folder):
    for name, config in GALLERY.items():
        with plots.style("paper"):
            getattr(plots, name)(result_of(config), figure := Figure(), **GALLERY_OPTIONS.get(name, {}))
            save_small(figure, folder / f"{name}.png", dpi=130)
    with plots.style("slides"):
        plots.tradeoff(result_of("ridge"), figure := Figure())
        save_small(figure, folder / "slide.png", dpi=60)


def save_small(figure, path, dpi):
    figure.savefig(path, dpi=dpi, metadata={"Software": None})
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
