from dataclasses import replace
from io import BytesIO

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from lobule.errors import InputError
from lobule.imaging.kinetics.aif import parker
from lobule.phantom import Tissue, simulate, storage_orders, write_dicom

TINY = {"plane": "sagittal", "spacing_mm": (5, 2.5, 2.5), "n_post": 2}


def test_a_seed_fixes_the_exam():
    first, again, other = (simulate(random_state=seed, **TINY).exam for seed in (1, 1, 2))
    assert_array_equal(first.dce.array, again.dce.array)
    assert not np.array_equal(first.dce.array, other.dce.array)
    assert first.simulated


@pytest.mark.parametrize(("seed", "side"), [(0, "left"), (1, "right"), (2, "left")])
def test_the_truth_fits_together(seed, side):
    phantom = simulate(random_state=seed, side=side)
    tumor, grid = phantom.tumor, phantom.exam.dce.grid
    assert tumor.count == tumor.array[phantom.box.window(grid)].sum() > 0
    assert phantom.breast.array[tumor.array | phantom.fgt.array].all()
    assert (grid.to_patient(ndimage.center_of_mass(tumor.array))[0] > 0) == (side == "left")
    before, after = phantom.exam.dce.inside(tumor).mean(axis=1)[:2]
    assert after > 1.5 * before


def test_a_healthy_exam_has_no_tumor():
    phantom = simulate(tumor=False, **TINY)
    assert (phantom.tumor.count, phantom.box, phantom.side) == (0, None, None)


def test_an_aggressive_tumor_is_larger_and_washes_out():
    mild, wild = (simulate(random_state=3, aggressiveness=level) for level in (0, 1))
    assert wild.tumor.count > 4 * mild.tumor.count
    assert mild.necrosis.count == 0 < wild.necrosis.count
    slow, fast = (each.exam.dce.inside(each.tumor).mean(axis=1) for each in (mild, wild))
    assert fast[-1] / fast[1] < 0.85 < slow[-1] / slow[1]


def test_the_signal_follows_from_the_true_parameters():
    phantom = simulate(random_state=4, plane="sagittal", snr=np.inf, fat_suppressed=True)
    dce, scan = phantom.exam.dce, phantom.exam.dce.acquisition
    depth = ndimage.distance_transform_cdt(phantom.tissues.array == Tissue.MUSCLE, "chessboard")
    voxel = np.unravel_index(depth.argmax(), depth.shape)
    maps = (phantom.ktrans_per_min, phantom.ve, phantom.vp, phantom.t10_ms)
    ktrans, ve, vp, t10_ms = (each.array[voxel] for each in maps)
    signal = []
    for time_s in dce.times_s:
        t = np.linspace(0, max(time_s, 0), 5000)
        leaked = np.trapezoid(parker(t) * np.exp(-ktrans / ve * (t[-1] - t) / 60), t / 60)
        concentration = ktrans * leaked + vp * parker(time_s)
        r1 = 1 / t10_ms + {1.5: 4.1e-3, 3: 3.7e-3}[scan.field_strength_t] * concentration
        e = np.exp(-scan.repetition_time_ms * r1)
        signal.append((1 - e) / (1 - e * np.cos(np.radians(scan.flip_angle_deg))))
    curve = dce.array[(slice(None), *voxel)]
    assert_allclose(curve / curve[0], signal / signal[0], rtol=0.01)


def test_air_is_rayleigh_noise():
    phantom = simulate(**TINY)
    air = ndimage.binary_erosion(phantom.tissues.array == Tissue.AIR, iterations=2)
    noise = phantom.exam.dce.array[0][air]
    assert noise.mean() / noise.std() == pytest.approx(np.sqrt(np.pi / (4 - np.pi)), rel=0.03)


@pytest.mark.parametrize("suppressed", [True, False])
def test_fat_is_dark_only_when_suppressed(suppressed):
    phantom = simulate(fat_suppressed=suppressed, **TINY)
    before = phantom.exam.dce.array[0]
    fat, gland = (np.median(before[phantom.tissues.array == t]) for t in (Tissue.FAT, Tissue.GLAND))
    assert (fat < gland) == suppressed


def test_storage_order_changes_nothing_in_the_patient():
    upright, turned = (simulate(storage=storage, **TINY) for storage in (0, 29))
    grid = upright.exam.dce.grid
    assert len({each.affine.tobytes() for each in storage_orders(grid)}) == 48
    assert_array_equal(turned.exam.dce.on(grid).array, upright.exam.dce.array)
    assert_array_equal(turned.ve.on(grid).array, upright.ve.array)


@pytest.mark.parametrize("one_series", [False, True])
def test_another_reader_finds_the_same_voxels_in_the_dicom(tmp_path, one_series):
    exam = simulate(storage=11, tilt_deg=3, phase_s=90, patient_id="P7", **TINY).exam
    write_dicom(exam, tmp_path, one_series=one_series)
    assert len(list(tmp_path.iterdir())) == (1 if one_series else 3)
    files = np.reshape([str(file) for file in sorted(tmp_path.glob("*/*.dcm"))], (3, -1))
    assert_array_equal([[pydicom.dcmread(f).pixel_array for f in p] for p in files], exam.dce.array)
    headers = [pydicom.dcmread(phase[0]) for phase in files]
    assert [header.AcquisitionTime[:6] for header in headers] == ["095800", "100000", "100130"]
    assert (headers[0].PatientID, headers[0].Manufacturer) == ("P7", "lobule simulator")
    image = sitk.ReadImage(files[1, 5])
    assert_allclose(
        image.TransformIndexToPhysicalPoint((3, 4, 0)),
        exam.dce.grid.to_patient((5, 4, 3)),
        atol=1e-4,
    )


@pytest.mark.parametrize("patient", ["P7", "Zoë"])
def test_each_file_is_what_pydicom_would_write(tmp_path, patient):
    exam = simulate(tilt_deg=3, b_values=(0, 800), patient_id=patient, **TINY).exam
    write_dicom(exam, tmp_path, one_series=True)
    for file in tmp_path.glob("*/*.dcm"):
        found, again = pydicom.dcmread(file), pydicom.Dataset()
        for element in found:  # by value, so that pydicom encodes it afresh
            again.add_new(element.tag, element.VR, element.value)
        again.file_meta = pydicom.FileMetaDataset()
        again.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
        again.save_as(saved := BytesIO(), enforce_file_format=True)
        assert saved.getvalue() == file.read_bytes()
        assert (found.PatientID, found.InstanceNumber) == (patient, int(file.stem))


def test_only_simulated_exams_are_written(tmp_path):
    with pytest.raises(InputError, match="simulate"):
        write_dicom(replace(simulate(**TINY).exam, simulated=False), tmp_path)


@pytest.mark.parametrize(
    "setting",
    [{"aggressiveness": 2}, {"tumor": "cyst"}, {"n_post": 0}, {"spacing_mm": (0.01, 0.01, 0.01)}],
)
def test_bad_settings_are_refused_by_name(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        simulate(**setting)
