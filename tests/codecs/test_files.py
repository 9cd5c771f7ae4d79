import functools
import itertools
import struct

import numpy as np
import pytest
from PIL import Image, ImageFile

from jaxops import image
from tests.codecs.files import bmp, gif, gif_frame, noise, png, png_chunk, saved
from tests.mutations import assert_decoded_or_refused, mutated
from tests.support import assert_close, call_tensorflow

pytestmark = pytest.mark.quick

RGB = noise(11, 18, 3)
FILES = {
    "JPEG": saved(RGB, "JPEG", optimize=True),
    "progressive JPEG": saved(RGB, "JPEG", "CMYK", progressive=True),
    "PNG": png(noise(5, 6, 1, high=4), 2, 3, interlaced=True, PLTE=bytes(range(12)), tRNS=b"\7"),
    "GIF": gif(3, 2, gif_frame(noise(2, 3, high=8), transparent=1)),
    "WebP": saved(RGB, "WEBP"),
    "BMP": bmp(noise(2, 3, 1, high=4), table=bytes(range(16))),
}
decode_rgb = functools.partial(image.decode_image, channels=3)


@pytest.mark.parametrize(
    ("color_type", "count", "depths"),
    [
        (0, 1, (1, 2, 4, 8, 16)),
        (2, 3, (8, 16)),
        (3, 1, (1, 2, 4, 8)),
        (4, 2, (8, 16)),
        (6, 4, (8, 16)),
    ],
)
def test_every_kind_of_png(color_type, count, depths):
    for depth, interlaced in itertools.product(depths, (False, True)):
        samples = noise(10, 3 if depth == 2 else 11, count, high=2**depth)
        chunks = {"tRNS": samples[0, 0].astype(">u2").tobytes()} if color_type < 3 else {}
        if color_type == 3:
            chunks = {"PLTE": noise(2**depth, 3).tobytes(), "tRNS": b"\x80"}
        if interlaced and depth < 16:
            chunks = {"sRGB": b"\0"} | chunks
        file = png(samples, depth, color_type, interlaced=interlaced, **chunks)
        for channels, dtype in itertools.product((0, 1, 3, 4), map(np.dtype, ("u1", "u2"))):
            arguments = dict(contents=file, channels=channels, dtype=dtype)
            assert_close([image.decode_png(**arguments)], call_tensorflow("DecodePng", arguments))


def test_added_alpha_is_opaque_at_every_depth():
    file = png(np.uint8([[[0], [1]]]), 1, 0)
    assert image.decode_png(file, channels=4).tolist() == [[[0, 0, 0, 255], [255] * 4]]


def test_a_png_of_many_strips_is_small_and_comes_back():
    ramp = (
        np.add.outer(np.arange(300) * 7, np.arange(600) ** 2).astype(np.uint16).reshape(300, -1, 3)
    )
    packed, stored = (image.encode_png(ramp, compression=level).item() for level in (-1, 0))
    assert len(packed) * 20 < ramp.nbytes < len(stored)
    assert_close(image.decode_png(packed, dtype=np.uint16), ramp)


def test_a_photos_orientation_thumbnail_and_trailer_change_nothing():
    exif = Image.Exif()
    exif[0x0112] = 6
    file = saved(RGB, "JPEG", exif=exif.tobytes() + saved(RGB[:2], "JPEG")) + b"a video"
    assert_close(image.decode_jpeg(file), image.decode_jpeg(saved(RGB, "JPEG")))
    assert image.extract_jpeg_shape(file).tolist() == [11, 18, 3]


def test_a_gif_frame_with_a_margin_is_whole():
    frames = image.decode_gif(gif(3, 1, gif_frame([[1, 2]], left=1)))
    assert frames[..., 0].tolist() == [[[0, 20, 30]]]


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("frames", [1, 3])
def test_webp(channels, frames):
    first, *others = (noise(5, 6, channels) + np.uint8(40 * i) for i in range(frames))
    file = saved(first, "WEBP", save_all=True, append_images=[*map(Image.fromarray, others)])
    for expands in (True, False):
        arguments = dict(contents=file, expand_animations=expands)
        assert_close([image.decode_image(**arguments)], call_tensorflow("DecodeImage", arguments))


def test_a_webp_file_that_is_called_a_jpeg():
    assert_close(image.decode_jpeg(saved(RGB, "WEBP", lossless=True)), RGB)


def test_a_bmp_has_its_palette_and_masks():
    indexed = bmp(np.uint8([[[1]]]), table=bytes(range(8))) + b"\0\0"
    assert image.decode_bmp(indexed).tolist() == [[[1]]]
    assert image.decode_bmp(indexed, channels=3).tolist() == [[[6, 5, 4]]]
    masks = struct.pack("<3I", 0xFF000000, 0xFF0000, 0xFF00)
    masked = bmp(np.uint8([[[1, 2, 3, 4]]]), compression=3, table=masks)
    assert image.decode_bmp(masked).tolist() == [[[4, 3, 2, 1]]]


@pytest.mark.parametrize(
    ("count", "compression", "masks"),
    [
        (4, 3, [0xFF0000, 0xFF00, 0xFF]),
        (4, 6, [0xFF0000, 0xFF00, 0xFF, 0xFF000000]),
        (4, 3, []),
        (4, 3, [0, 0, 0]),
        (4, 3, [0xFF, 0xFF, 0xFF]),
        (3, 3, [0xFF0000, 0xFF00, 0xFF]),
    ],
)
def test_a_bmp_with_the_usual_masks_or_without_any(count, compression, masks):
    file = bmp(noise(3, 5, count), compression=compression, table=np.uint32(masks).tobytes())
    for channels in (0, 3, 4):
        arguments = dict(contents=file, channels=channels)
        assert_close([image.decode_bmp(**arguments)], call_tensorflow("DecodeBmp", arguments))


@pytest.mark.parametrize(("alpha_mask", "alpha"), [([], 255), ([0], 255), ([3 << 30], 85)])
def test_a_bmp_with_ten_bits_a_colour(alpha_mask, alpha):
    masks = np.uint32([1023 << 20, 1023 << 10, 1023, *alpha_mask]).tobytes()
    stored = np.uint32([[[1 << 30 | 1023 << 20 | 512 << 10 | 4]]]).view(np.uint8)
    file = bmp(stored, compression=3, table=masks)
    assert image.decode_bmp(file).tolist() == [[[255, 128, 1, alpha]]]


@pytest.mark.parametrize("kind", FILES)
def test_every_cut_is_noticed_whatever_pillows_settings(kind, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None if kind == "WebP" else 1)
    assert decode_rgb(FILES[kind]).flags.writeable
    for size in range(12, len(FILES[kind]) - 2):
        with pytest.raises(ValueError, match=f"the {kind.split()[-1]} file is cut off"):
            decode_rgb(FILES[kind][:size])


def test_a_huge_image_is_refused_by_its_header():
    jpeg, side = FILES["JPEG"], (20000).to_bytes(2)
    for file in (
        jpeg.replace(struct.pack(">HH", *RGB.shape[:2]), 2 * side, 1),
        png(RGB, 8, 2, size=(2**31, 2**31)),
        gif(9999, 9999, *[gif_frame([[0]], left=9998, top=9998)] * 3),
        b"RIFF\x16\0\0\0WEBPVP8X\x0a" + bytes(7) + 2 * (20000).to_bytes(3, "little"),
        FILES["BMP"][:18] + struct.pack("<ii", 20000, -20000) + FILES["BMP"][26:],
    ):
        with pytest.raises(ValueError, match="more than the limit of 268,435,456"):
            image.decode_image(file)


def test_a_damaged_png_is_refused():
    whole = png(RGB, 8, 2)
    with pytest.raises(ValueError, match="IDAT chunk fails its checksum"):
        image.decode_png(whole[:-30] + b"\0\0" + whole[-28:])
    with pytest.raises(ValueError, match="fewer pixels than its header counts"):
        image.decode_png(png(RGB, 8, 2, size=(18, 12)))


@pytest.mark.parametrize("kind", FILES)
def test_mutations(kind):
    files = mutated(FILES[kind])
    assert_decoded_or_refused(decode_rgb, map(with_checksums, files) if kind == "PNG" else files)


def with_checksums(file):
    """Lets damage get past a PNG file's checksums."""
    repaired, rest = file[:8], file[8:]
    while rest:
        size = int.from_bytes(rest[:4])
        repaired, rest = repaired + png_chunk(rest[4:8], rest[8 : 8 + size]), rest[12 + size :]
    return repaired


def test_a_recovered_jpeg_has_its_whole_rows_and_then_grey():
    whole = saved(noise(64, 16, 3), "JPEG", subsampling="4:4:4")
    options = dict(contents=whole[:-400], try_recover_truncated=True)
    recovered = image.decode_jpeg(**options)
    np.testing.assert_array_equal(recovered[:24], image.decode_jpeg(whole)[:24])
    np.testing.assert_array_equal(recovered[56:], np.full((8, 16, 3), 128))


@pytest.mark.parametrize("option", ["progressive", "optimize_size"])
def test_a_jpeg_that_is_larger_than_its_pixels(option):
    for channels, quality in itertools.product((1, 3), (0, 94, 100)):
        arguments = dict(image=255 * noise(300, 290, channels, high=2), quality=quality)
        arguments |= {option: True, "chroma_downsampling": False}
        assert_close([image.encode_jpeg(**arguments)], call_tensorflow("EncodeJpeg", arguments))
