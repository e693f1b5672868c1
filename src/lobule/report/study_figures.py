"""The figures of the study report, each drawn from one target's saved results."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from lobule.report.page import COLORS, figure, svg_uri

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Results = dict[str, Any]

_GUIDE: dict[str, Any] = {"color": "#8a929c", "linewidth": 1, "linestyle": "--"}


def _roc(axes: "Axes", results: Results) -> None:
    others = [results["clinical"][key] for key in ("clinical", "imaging") if "clinical" in results]
    main: Results = results | {"name": "both" if others else "model"}
    axes.plot([0, 1], [0, 1], **_GUIDE)
    for model in (main, *others):
        curve, label = model["roc"], f"{model['name']}, AUC {model['auc']:.2f}"
        axes.plot(curve["false_positive_rate"], curve["sensitivity"], label=label, clip_on=False)
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity", xlim=(0, 1), ylim=(0, 1))
    axes.legend(loc="lower right")


def _spread(axes: "Axes", results: Results) -> None:
    axes.hist(results["spread"]["aucs"], bins=40, range=(0, 1), color=COLORS[5])
    axes.axvline(0.5, **_GUIDE)
    axes.axvline(results["auc"], label=f"mean {results['auc']:.2f}")
    axes.set(xlabel="AUC of one split", ylabel="Splits", xlim=(0, 1))
    axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.legend(loc="upper left")


def _calibration(axes: "Axes", results: Results) -> None:
    bins = results["calibration"]
    low, high = np.transpose(bins["observed_ci"])
    top = min(1.0, 1.05 * max(*bins["predicted"], *high))
    axes.plot([0, 1], [0, 1], **_GUIDE)
    axes.vlines(bins["predicted"], low, high, linewidth=1)
    axes.plot(bins["predicted"], bins["observed"], "o-", clip_on=False)
    axes.set(xlabel="Predicted probability", ylabel="Observed share", xlim=(0, top), ylim=(0, top))


def _decision_curve(axes: "Axes", results: Results) -> None:
    curve, prevalence = results["decision_curve"], results["calibration"]["mean_observed"]
    axes.plot(curve["risk"], curve["model"], label="act on the model")
    axes.plot(curve["risk"], curve["treat_all"], label="act on all")
    axes.axhline(0, label="act on none", **_GUIDE)
    axes.set(xlabel="Risk at which one would act", ylabel="Net benefit")
    axes.set(xlim=(0, min(1, 4 * prevalence)), ylim=(-0.3 * prevalence, 1.1 * prevalence))
    axes.legend(loc="upper right")


def _learning_curve(axes: "Axes", results: Results) -> None:
    curve = results["learning_curve"]
    sizes = np.linspace(curve["sizes"][0], curve["projected_sizes"][-1], 200)
    axes.plot(curve["sizes"], curve["errors"], "o", label="measured")
    axes.plot(sizes, curve["a"] * sizes ** -curve["alpha"] + curve["eps"], label="power law")
    ranges = np.transpose(curve["projected_ranges"])
    axes.vlines(curve["projected_sizes"], ranges[0], ranges[1], color=COLORS[1], linewidth=1)
    axes.set(xlabel="Patients in training", ylabel="Balanced error", ylim=(0, None))
    axes.legend()


_FIGURES: dict[str, Callable[["Axes", Results], None]] = {
    "roc": _roc,
    "spread": _spread,
    "calibration": _calibration,
    "decision_curve": _decision_curve,
    "learning_curve": _learning_curve,
}


def study_figures(results: Results) -> dict[str, str]:
    """Return each figure that the results allow, as an address to embed."""
    drawn = {}
    for name, draw in _FIGURES.items():
        if results.get(name):
            with figure(5.2, 4.0) as drawing:
                drawing.subplots_adjust(left=0.14, right=0.96, bottom=0.13, top=0.96)
                draw(drawing.add_subplot(), results)
                drawn[name] = svg_uri(drawing)
    return drawn
