"""Which NIfTI or NRRD files are diffusion images or an ADC map, by their names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lobule.io.diffusion import ask_for_b_values, read_b_values
from lobule.io.images import stem, volume_count
from lobule.io.phase_names import SAYS_ADC, SAYS_COMPUTED, SAYS_DWI, says_post, says_pre

_B_IN_NAME = re.compile(r"(?<![a-z0-9])b(?:val)?[_=-]?(\d{1,5})(?![a-z0-9])", re.IGNORECASE)


@dataclass(frozen=True)
class DiffusionFiles:
    """The files of the series, the map, and further such files."""

    dwi: list[Path] = field(default_factory=list)
    adc: Path | None = None
    others: list[Path] = field(default_factory=list)

    @property
    def reasons(self) -> dict[Path, str]:
        return (
            dict.fromkeys(self.dwi, "used, for diffusion")
            | ({self.adc: "used, as the ADC map"} if self.adc else {})
            | dict.fromkeys(self.others, "a further or computed diffusion image")
        )

    def b_values(self) -> list[float]:
        """Return the b-values that .bval files or the names give, or none."""
        each = [_b_values(file) for file in self.dwi]
        return [b for own in each for b in own] if all(each) else []

    @property
    def question(self) -> str:
        """What to ask when the b-values are unknown."""
        count, names = sum(map(volume_count, self.dwi)), ", ".join(f.name for f in self.dwi)
        return ask_for_b_values(names, count, "there is no .bval file of the same name")


def diffusion_among(images: Sequence[Path], *, known: bool = False) -> DiffusionFiles:
    """Sort out the diffusion files among one exam's images, of which none is a mask.

    With `known`, they are all of one diffusion series.
    """
    found = list(images) if known else [file for file in images if _is_diffusion(file, images)]
    raw = [file for file in found if known or not SAYS_COMPUTED.search(stem(file))]
    maps = [] if known else [file for file in raw if _is_adc(file, images)]
    rest = [file for file in raw if file not in maps]
    whole = [file for file in rest if volume_count(file) > 1]
    labelled = [file for file in rest if _sidecar(file) or _B_IN_NAME.search(stem(file))]
    dwi = [file for file in whole if _sidecar(file)][:1] or whole[:1] or labelled or rest
    others = [file for file in found if file not in (*dwi, *maps[:1])]
    return DiffusionFiles(dwi, next(iter(maps), None), others)


def _is_diffusion(file: Path, images: Sequence[Path]) -> bool:
    """A word that the DCE phases have too is part of the exam's name."""
    if _sidecar(file) or _is_adc(file, images):
        return True
    named_b = {tuple(_B_IN_NAME.findall(stem(each))) for each in images} - {()}
    if len(named_b) > 1 and min(int(each[-1]) for each in named_b) <= 200:
        return bool(_B_IN_NAME.search(stem(file)))
    return _says(SAYS_DWI, file, images)


def _is_adc(file: Path, images: Sequence[Path]) -> bool:
    by_folder = len(images) == 1 and SAYS_ADC.search(file.absolute().parent.name)
    return bool(by_folder or _says(SAYS_ADC, file, images)) and volume_count(file) == 1


def _says(word: re.Pattern[str], file: Path, images: Sequence[Path]) -> bool:
    phases = [each for each in images if _is_phase(stem(each))]
    return bool(word.search(stem(file))) and not any(word.search(stem(each)) for each in phases)


def _is_phase(name: str) -> bool:
    dynamic = re.search(r"(?i)(?<![a-z])(dce|dyn)|_0001$", name)
    return bool(dynamic) or ((says_pre(name) or says_post(name)) and not _is_named_last(name))


def _is_named_last(name: str) -> bool:
    """In pre_treatment_adc the kind of image comes last; in ADC7_pre the phase does."""
    last = re.split(r"[\W_]+", name)[-1]
    return bool(SAYS_ADC.fullmatch(last) or SAYS_DWI.fullmatch(last))


def _sidecar(file: Path) -> Path | None:
    beside = (file.with_name(stem(file) + end) for end in (".bval", ".bvals"))
    return next((path for path in beside if path.is_file()), None)


def _b_values(file: Path) -> list[float]:
    if sidecar := _sidecar(file):
        return read_b_values(sidecar)
    named = _B_IN_NAME.findall(stem(file))
    return [float(named[-1])] if named and volume_count(file) == 1 else []
