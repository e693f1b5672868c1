"""The draw stage: a lesion's report, from its saved results alone."""

from lobule.report.exam import write_exam_report
from lobule.results import store
from lobule.results.folder import LesionFolder

CODE = ("report", "results")


def is_drawn(folder: LesionFolder) -> bool:
    return folder.recall(folder.drawn, store.code(*CODE)) is not None


def draw(folder: LesionFolder) -> None:
    for place in (folder.path, folder.hidden):
        store.remove_partial(place)
    write_exam_report(folder.path)
    folder.keep(folder.drawn, store.code(*CODE), {}, [folder.report, folder.thumbnail])
