"""The study report and its conclusions, from the content of `results.json`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from lobule.report.page import write_page
from lobule.report.study_figures import Results, study_figures

FEW_EVENTS = 20


def write_study_report(results: Results, path: Path) -> None:
    targets = [
        each
        | {"figures": study_figures(each), "verdict": verdict(each), "findings": findings(each)}
        for each in results.get("classes", [results])
    ]
    title = (
        f"Predicting {targets[0]['target']}" if len(targets) == 1 else "Each class against the rest"
    )
    context = {"study": results, "targets": targets, "span": _span, "p_value": _p_value}
    write_page("study.html", path, title=title, simulated=results["simulated"], **context)


def conclusions(results: Results) -> list[str]:
    """Return the report's opening sentences, for the terminal."""
    lines = [results["notice"]] if results["simulated"] else []
    for each in results.get("classes", [results]):
        lines += [f"Target: {each['target']}", verdict(each), *findings(each)]
    return lines


def _span(bounds: Sequence[float], sign: str = "") -> str:
    return f"{bounds[0]:{sign}.2f} to {bounds[1]:{sign}.2f}"


def _p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.2g}"


def _p(p: float) -> str:
    return f"p {_p_value(p)}" if p < 0.001 else f"p = {_p_value(p)}"


def verdict(results: Results) -> str:
    better = results["auc_ci"][0] > 0.5
    rows = f" with {results['n_rows']} rows" if results["n_rows"] != results["n"] else ""
    return (
        f"AUC {results['auc']:.3f} (95 % interval {_span(results['auc_ci'])}) in {results['n']} "
        f"patients{rows}, {results['n_positive']} positive, by {results['scheme']}: "
        f"{'better than chance' if better else 'not shown to be better than chance'}."
    )


def findings(results: Results) -> list[str]:
    return [*_on_certainty(results), *_on_clinical(results), *_on_threats(results)]


def _on_certainty(results: Results) -> Iterator[str]:
    if spread := results["spread"]:
        yield (
            f"Over {len(spread['aucs'])} splits the AUC has SD {spread['sd']:.2f}, and 95 % of "
            f"splits give {_span(spread['central_95'])}."
        )
    if (fewer := min(results["n_positive"], results["n"] - results["n_positive"])) < FEW_EVENTS:
        yield f"The smaller class has only {fewer} patients, so every figure is uncertain."
    if internal := results.get("internal"):
        yield (
            f"In the {internal['n']} training patients, {internal['scheme']} gives AUC "
            f"{internal['auc']:.3f} ({_span(internal['auc_ci'])})."
        )
    if test := results.get("permutation"):
        yield (
            f"With labels shuffled {len(test['aucs'])} times the mean AUC is "
            f"{test['mean_auc']:.3f}; permutation {_p(test['p'])}."
        )


def _on_clinical(results: Results) -> Iterator[str]:
    if models := results.get("clinical"):
        clinical, bounds = models["clinical"], models["clinical"]["difference_ci"]
        effect = "is not shown to add to the clinical model"
        if bounds[0] > 0 or bounds[1] < 0:
            effect = "adds to the clinical model" if bounds[0] > 0 else "makes it worse"
        yield (
            f"Clinical alone {clinical['auc']:.3f}, imaging alone {models['imaging']['auc']:.3f}, "
            f"both {results['auc']:.3f}. Imaging {effect}: {clinical['difference']:+.2f} "
            f"({_span(bounds, '+')}; {_p(clinical['p'])})."
        )


def _on_threats(results: Results) -> Iterator[str]:
    if effects := results.get("scanner"):
        seen = max((each["features_auc"] or 0 for each in effects["scanners"]), default=0)
        if seen and (p := effects["outcome_p"]) is not None:
            risk = " The model may be recognizing the scanner." if seen > 0.7 and p < 0.05 else ""
            yield (
                f"The features tell the scanner with AUC up to {seen:.2f}, and the outcome "
                f"{'differs' if p < 0.05 else 'is not shown to differ'} by scanner ({_p(p)}).{risk}"
            )
    for audit in results.get("audit", []):
        yield (
            f"Audit, not a result. {audit['name']}: AUC {audit['published_order_auc']:.2f} against "
            f"{audit['nested_auc']:.2f} nested, and {audit['shuffled_auc']:.2f} on shuffled labels."
        )
