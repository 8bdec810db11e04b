import io
import pickle
import zipfile

import numpy as np
import pytest
from PIL import Image

import tenfold
from commands import Desk, ok, read, read_csv, refused
from onnx_graphs import build
from tenfold.cli.readers import files
from tenfold.cli.readers.settings import Reading
from tenfold.cli.readers.target import Target

COLOUR = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
GREY = COLOUR[..., 0]


@pytest.mark.parametrize("dtype", ["<f8", ">f4", "f2", "i1", "?"])
def test_arrays_of_any_real_type_and_order(desk, tmp_path, dtype):
    x = np.asfortranarray(np.eye(4, 3), dtype)
    np.save(tmp_path / "x.npy", x)
    np.savez_compressed(tmp_path / "x.npz", anything=x)
    for name in ("x.npy", "x.npz"):
        np.testing.assert_array_equal(read(tmp_path / name, desk.spec).take([0, 1, 2, 3]), x)


def test_an_archives_input_is_chosen_by_name(desk, tmp_path):
    path = tmp_path / "x.npz"
    np.savez(path, a=desk.x, b=-desk.x, who=np.array(["007", "b", "c", "d"]))
    with pytest.raises(tenfold.ShapeError, match=r"'a', 'b', 'who'.*--array"):
        read(path, desk.spec)
    batch = read(path, desk.spec, array="b", ids=["who"])
    np.testing.assert_array_equal(batch.take([1]), -desk.x[1:2])
    assert batch.rows.ids == {"who": ["007", "b", "c", "d"]}


def test_a_lone_sample_needs_no_batch_axis_and_each_bad_one_is_found(small, tmp_path):
    np.save(tmp_path / "x.npy", small.samples[0])
    assert read(tmp_path / "x.npy", small.spec).take([0]).shape == (1, 6)
    x = small.samples[:4].copy()
    x[1, 2], x[3, 5] = np.nan, 77
    np.save(tmp_path / "x.npy", x)
    faults = read(tmp_path / "x.npy", small.spec).rows.faults
    assert sorted(faults) == [1, 3]
    assert faults[1].startswith("sample 1, element [2] of input 'x0' is missing")
    assert faults[3].startswith("sample 3, element [5] of input 'x0' is outside")


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def archive(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as zipped:
        for name, data in members.items():
            zipped.writestr(name, data)
    return file.getvalue()


def claiming(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue()


WHOLE = npy(np.zeros((4, 3)))
BAD_ARRAYS = {
    "could run code": [npy(np.array([[{}] * 3])), pickle.dumps(np.zeros(3))],
    "holds Python objects": [archive(**{"x.npy": npy(np.array([None]))})],
    "not real numbers": [npy(np.zeros((1, 3), complex)), npy(np.array([["1", "2", "3"]]))],
    "truncated or damaged": [WHOLE[:-1], WHOLE[:20], archive(a=WHOLE)[:-9], claiming((10**8, 3))],
    "the limit": [claiming((10**12, 3)), archive(**{"x.npy": claiming((10**12, 3))})],
    "not NumPy's": [b"", b"1,2,3\n"],
    "such as a PyTorch file": [archive(**{"data.pkl": "."})],
    "is no workbook": [archive(**{"xl/workbook.xml": "<a/>"})],
    "takes \\(batch, 3\\)": [npy(np.zeros((3, 4))), npy(np.float64(1))],
    "no samples": [npy(np.zeros((0, 3)))],
}


@pytest.mark.parametrize("words", BAD_ARRAYS)
def test_bad_arrays_are_refused(desk, tmp_path, words):
    for data in BAD_ARRAYS[words]:
        (tmp_path / "x.npy").write_bytes(data)
        with pytest.raises(tenfold.FormatError, match=f"x.npy: .*{words}"):
            read(tmp_path / "x.npy", desk.spec)


@pytest.fixture
def picture(tmp_path):
    def sample(image, shape, name="x.png", saving=None, span=(-0.25, 1.25), **settings):
        """The model's input, or the image's fault."""
        image = image if isinstance(image, Image.Image) else Image.fromarray(image)
        image.save(tmp_path / name, **saving or {})
        batch = files.read([tmp_path / name], Target({"x": shape}, span=span), Reading(**settings))
        return batch.rows.faults.get(0) or batch.arrays["x"][0]

    return sample


def test_channels_layout_and_scale(picture, capsys):
    same, first = np.testing.assert_allclose, COLOUR.transpose(2, 0, 1)
    same(picture(COLOUR, (3, 4, 6)), first / 255)
    assert "pixels run from 0 (black) to 1," in capsys.readouterr().err
    same(picture(COLOUR, (4, 6, 3), span=(-64, 320)), COLOUR)
    same(picture(COLOUR, (4, 6, 3), channels="bgr", pixels=(1, 0)), 1 - COLOUR[..., ::-1] / 255)
    standard = (COLOUR / 255 - [0.1, 0.2, 0.3]) / 0.5
    found = picture(COLOUR, (4, 6, 3), pixels=(0, 1), mean="0.1,0.2,0.3", std="0.5")
    same(found, standard, atol=1e-12)
    same(picture(GREY, (3, 4, 6)), [GREY / 255] * 3)
    same(picture(np.dstack([GREY] * 3), (4, 6)), GREY / 255)
    same(picture(GREY[:, :4], (16,)), GREY[:, :4].ravel() / 255)
    same(picture(GREY > 99, (1, 4, 6)), [GREY > 99])
    same(picture(Image.fromarray(GREY).convert("P"), (4, 6)), GREY / 255)
    for name in ("x.png", "x.TIF", "x.pgm"):
        same(picture(GREY.astype(np.uint16) * 200, (4, 6), name), GREY * (200 / 65535))
    luma = COLOUR @ [0.299, 0.587, 0.114] / 255
    same(picture(COLOUR, (4, 6), channels="grey"), luma, atol=1 / 255)


def test_exif_orientation_transparency_and_size(picture):
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in ("x.png", "x.tiff"):
        upright = picture(GREY, (6, 4), name, {"exif": exif})
        np.testing.assert_allclose(upright, np.rot90(GREY, -1) / 255)
    ink = np.dstack([np.zeros_like(COLOUR), GREY])
    np.testing.assert_allclose(picture(ink, (4, 6), background="white"), 1 - GREY / 255, atol=1e-9)
    np.testing.assert_allclose(picture(GREY, (4, 4), resize="crop"), GREY[:, 1:5] / 255)
    assert picture(np.full((9, 5), 51, np.uint8), (4, 4), resize="stretch") == pytest.approx(0.2)


def test_nothing_about_an_image_is_guessed(picture):
    assert "--channels grey" in picture(COLOUR, (4, 6))
    assert "6 by 4 pixels, and the model takes 4 by 6" in picture(GREY, (6, 4))
    assert "--background" in picture(np.dstack([COLOUR, GREY]), (4, 6, 3))
    assert "no fixed scale" in picture(GREY.astype(np.float32), (4, 6), "x.tif")
    frames = {"save_all": True, "append_images": [Image.fromarray(~GREY)]}
    assert "several frames" in picture(GREY, (4, 6), "x.gif", frames)
    assert "not an image" in picture(GREY, (4, 6), saving={"format": "PCX"})
    with pytest.raises(tenfold.RangeError, match="--pixels"):
        picture(GREY, (4, 6), span=(-1.5, 3.5))
    with pytest.raises(tenfold.ShapeError, match="--layout"):
        picture(GREY, (3, 4, 3))


def test_a_folder_of_images_from_compile_to_decrypt(tmp_path):
    net = build(("n", 1, 4, 4), lambda n, x: n.op("MatMul", n.op("Flatten", x), n.weights(16, 2)))
    pixels = np.random.default_rng(1).integers(0, 256, (8, 1, 4, 4), np.uint8)
    (folder := tmp_path / "images").mkdir()
    for index, image in enumerate(pixels):
        Image.fromarray(image[0]).save(folder / f"{index}.png")
    desk = Desk(tmp_path).compile(net, folder, "--pixels", "0", "1", "--batch", "8")
    (folder / "cut.png").write_bytes((folder / "0.png").read_bytes()[:50])
    assert "cut.png: it is damaged" in refused("encrypt", desk.key, folder, "-o", tmp_path / "r")
    ok("decrypt", desk.key, desk.answer(folder, "--skip-bad-rows"), "-o", tmp_path / "y.csv")
    rows = read_csv(tmp_path / "y.csv")[1:]
    assert [row[0] for row in rows] == sorted(map(str, folder.iterdir()))
    desk.assert_right([row[1:3] for row in rows[:8]], pixels.astype(np.float32) / 255)
