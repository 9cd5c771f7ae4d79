import itertools

import numpy as np

from jaxops import image
from tests.codecs.files import bmp, gif, gif_frame, noise, png, saved
from tests.table.entry import Entry, Refusal

_RGB = noise(21, 37, 3)
_JPEG, _PNG, _GIF, _BMP = (saved(_RGB, kind) for kind in ("JPEG", "PNG", "GIF", "BMP"))
_CMYK = saved(_RGB, "JPEG", "CMYK")
_DEEP = png(noise(9, 10, 4, high=2**16), 16, 6)
_ANIMATION = gif(
    5,
    9,
    gif_frame(noise(9, 5, high=8), transparent=1, disposal=2, interlaced=True),
    gif_frame(noise(2, 3, high=8), left=3, top=1, disposal=3, palette=noise(8, 3).tobytes()),
    gif_frame([[0, 7, 7]], transparent=7),
)
_NO_IMAGE = [
    Refusal(dict(contents=b""), "file, got 0 bytes"),
    Refusal(dict(contents=b"<!DOCTYPE html>"), "15 bytes that begin b'<!DOCTYPE"),
    Refusal(dict(contents=b"II*\0\x08\0\0\0"), "got a file in TIFF format"),
    Refusal(dict(contents=[_JPEG]), "contents must be a single string"),
]
_JPEG_SETTINGS = [
    dict(contents=saved(_RGB, "JPEG", subsampling=chroma), ratio=ratio, **options)
    for chroma, ratio in itertools.product(("4:4:4", "4:2:2", "4:2:0"), (1, 2, 8))
    for options in ({}, dict(fancy_upscaling=False), dict(channels=1))
] + [dict(dct_method="INTEGER_ACCURATE", fancy_upscaling=fancy) for fancy in (False, True)]


def _decoder(tf_op, contents, variants, refused, **arguments):
    """No image is empty, so a single pixel stands in."""
    kind = "JPEG" if "Jpeg" in tf_op else "BMP" if "Bmp" in tf_op else "GIF"
    smallest = dict(contents=saved(_RGB[:1, :1], kind))
    return Entry(
        tf_op,
        lambda _: dict(contents=contents, **arguments),
        empty=smallest | {name: np.int32([0, 0, 1, 1]) for name in arguments},
        variants=variants,
        refused=[*_NO_IMAGE, *refused],
        exact=True,
    )


def _pixels_of(files):
    return np.array([image.decode_png(file, dtype=np.uint16) for file in files.flat])


ENTRIES = [
    _decoder(
        "DecodeJpeg",
        _JPEG,
        [
            *_JPEG_SETTINGS,
            dict(contents=saved(_RGB, "JPEG", "L"), channels=3),
            dict(contents=saved(_RGB, "JPEG", progressive=True)),
            dict(contents=saved(_RGB, "JPEG", keep_rgb=True), channels=1),
            dict(contents=_CMYK),
            dict(contents=saved(_RGB, "JPEG", "CMYK", subsampling="4:2:0")),
            dict(contents=_JPEG[:-50], acceptable_fraction=0.5),
            dict(contents=_DEEP),
            dict(contents=_GIF),
        ],
        [
            Refusal(dict(channels=4), "must be 0, 1 or 3 for a JPEG"),
            Refusal(dict(contents=_CMYK, channels=1), "must be 0 or 3 for a CMYK"),
            Refusal(dict(ratio=3), "ratio must be 1, 2, 4 or 8"),
            Refusal(dict(contents=_PNG, ratio=2), "only a JPEG file can shrink"),
            Refusal(dict(dct_method="FLOAT"), "dct_method must be one of"),
            Refusal(dict(contents=_JPEG[:-50], acceptable_fraction=0.9), "has 14 of 21 rows"),
            Refusal(dict(contents=_ANIMATION), "is an animation"),
            Refusal(dict(contents=_BMP), "in BMP format"),
            Refusal(
                dict(
                    contents=saved(_RGB, "JPEG", subsampling="4:2:2"),
                    dct_method="INTEGER_ACCURATE",
                    fancy_upscaling=False,
                ),
                "Pillow cannot decode this file with both",
            ),
        ],
    ),
    _decoder(
        "DecodeAndCropJpeg",
        _JPEG,
        [options | dict(crop_window=[1, 1, 2, 3]) for options in _JPEG_SETTINGS],
        [
            Refusal(dict(crop_window=[0, 0, 22, 1]), "does not fit an image of shape"),
            Refusal(dict(crop_window=[0, -1, 2, 1]), "must be at least 0"),
            Refusal(dict(crop_window=[0, 0, 0, 1]), "with pixels"),
            Refusal(dict(contents=_PNG), "in PNG format"),
        ],
        crop_window=np.int32([3, 16, 9, 14]),
    ),
    _decoder(
        "ExtractJpegShape",
        _JPEG,
        [dict(contents=_CMYK[:-99], output_type=np.dtype(np.int64))],
        [Refusal(dict(output_type=np.dtype(np.int8)), "int32 or int64")],
    ),
    _decoder(
        "DecodePng",
        _PNG,
        [dict(contents=file, dtype=np.dtype(np.uint16)) for file in (_PNG, _DEEP, _JPEG)],
        [
            Refusal(dict(channels=2), "channels must be 0, 1, 3 or 4"),
            Refusal(dict(dtype=np.dtype(np.int8)), "uint8 or uint16"),
        ],
    ),
    _decoder("DecodeGif", _ANIMATION, [dict(contents=file) for file in (_GIF, _DEEP, _JPEG)], []),
    _decoder(
        "DecodeBmp",
        _BMP,
        [
            dict(contents=bmp(noise(3, 5, count), top_down=channels == 3), channels=channels)
            for count, channels in itertools.product((1, 3, 4), (0, 3, 4))
        ],
        [
            Refusal(dict(channels=1), "must be 0, 3 or 4 for a BMP"),
            Refusal(dict(contents=saved(_RGB, "BMP", "1")), "got 1 bits"),
            Refusal(dict(contents=bmp(noise(2, 2, 1), compression=1)), "with compression 1"),
        ],
    ),
    _decoder(
        "DecodeImage",
        _ANIMATION,
        [
            dict(expand_animations=False),
            *(
                dict(contents=file, dtype=np.dtype(dtype))
                for file in (_JPEG, _PNG, _DEEP, _GIF, _BMP)
                for dtype in (np.uint16, np.float32)
            ),
        ],
        [Refusal(dict(channels=1), "must be 0 or 3 for a GIF")],
    ),
    Entry(
        "EncodeJpeg",
        lambda _: dict(image=_RGB),
        empty=dict(image=_RGB[:1, :1]),
        variants=[
            dict(image=_RGB[..., :1], format="grayscale", quality=0, optimize_size=True),
            dict(format="rgb", progressive=True, chroma_downsampling=False, quality=100),
            dict(
                image=noise(200, 200, 3), optimize_size=True, chroma_downsampling=False, quality=100
            ),
            dict(density_unit="cm", x_density=7, y_density=9, xmp_metadata="<é/>"),
        ],
        refused=[
            Refusal(dict(format="grayscale"), r"must have shape \(height, width, 1\)"),
            Refusal(dict(image=_RGB[:0]), "sides from 1 to 65500"),
            Refusal(dict(image=_RGB / 255), "must be of uint8"),
            Refusal(dict(x_density=2**16), "x_density must be from 0 to 65535"),
            Refusal(dict(xmp_metadata="x" * 2**16), "the length of xmp_metadata"),
        ],
    ),
    Entry(
        "EncodeJpegVariableQuality",
        lambda _: dict(images=_RGB, quality=np.int32(40)),
        empty=dict(images=_RGB[:1, :1]),
        refused=[Refusal(dict(quality=101), "quality must be from 0 to 100")],
    ),
    Entry(
        "EncodePng",
        lambda _: dict(image=_RGB),
        empty=dict(image=noise(0, 2, 2, 1)),
        variants=[
            dict(image=noise(2, 3, 5, channels, high=high), compression=channels)
            for channels, high in itertools.product((1, 2, 3, 4), (2**8, 2**16))
        ],
        refused=[
            Refusal(dict(image=_RGB[0]), "must have shape"),
            Refusal(dict(image=_RGB[:0]), "with pixels"),
            Refusal(dict(image=_RGB / 255), "uint8 or uint16"),
            Refusal(dict(compression=10), "compression must be from -1 to 9"),
        ],
        view=_pixels_of,
    ),
]
