"""Match a directory of images to the slides of a cohort, and build the files to store."""

import hashlib
import io
import re
from pathlib import Path

import numpy as np

from nicheboard.analysis.config.input_options import ImageOptions
from nicheboard.analysis.core.errors import (
    AmbiguousInputError,
    InputError,
    format_count,
    format_list,
)
from nicheboard.analysis.core.progress import Progress, RunStage
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.data.imaging import Imaging, SlideImage, StoredChannelMasks

from ..file_types import (
    IMAGE_EXTENSION_PATTERN,
    MOSAIC_TRANSFORM_FILE,
    READABLE_IMAGE_EXTENSION_PATTERN,
)
from .mosaics import MosaicTransform, find_mosaics, read_mosaic_transform

_JPEG_QUALITY = 90
_MAX_OUTSIDE_PROPORTION = 0.02
_CHANNEL_OPTIONS = ("image_channel", "nuclear", "membrane")


def read_imaging(
    cohort: Cohort,
    previous: Imaging,
    options: ImageOptions,
    progress: Progress,
    for_celllens: bool = False,
) -> tuple[Imaging, dict[str, bytes]]:
    """Return `previous` updated with `options`, and the contents of the new files by name.

    Channel masks are computed if `for_celllens`, or if a nuclear or membrane channel is specified.
    """
    images = dict(previous.pictures)
    files: dict[str, bytes] = {}
    if options.images:
        paths = _match_images(options.images, list(cohort.slides["slide"]), progress)
        with_masks = for_celllens or bool(options.nuclear or options.membrane)
        is_unit_known = bool(options.position_unit) or previous.position_unit != "px"
        for number, (slide, path) in enumerate(paths.items(), start=1):
            transform = _find_transform(path, len(paths))
            if transform and not is_unit_known:
                raise AmbiguousInputError(
                    f"{path.name} comes with {MOSAIC_TRANSFORM_FILE}, which applies to positions "
                    "in µm, but the cells' table does not state its unit. Set the position unit "
                    "to um or px.",
                    "position_unit",
                )
            images[slide] = _read_slide_image(path, transform, options, with_masks, files)
            progress.update(RunStage.READING_IMAGES, number, len(paths))
        channel_pairs = (masks.channels for slide in paths if (masks := images[slide].stains))
        for nuclear, membrane in dict.fromkeys(channel_pairs):
            progress.report_notice(
                f'The nuclear channel is "{nuclear}", and the membrane channel "{membrane}". To '
                "use others, set the nuclear and membrane options."
            )
    elif channel_options := [name for name in _CHANNEL_OPTIONS if getattr(options, name)]:
        raise InputError(
            "A channel was specified, but no images. Specify the folder of the images too.",
            options=[channel_options[0], "images"],
        )
    imaging = Imaging(
        position_unit=options.position_unit or previous.position_unit,
        pixel_size=options.pixel_size or previous.pixel_size,
        pictures=images,
        pixel_scales=previous.pixel_scales,
    )
    _validate_cells_in_bounds(cohort, imaging)
    return imaging, files


def read_image_channels(
    directory: Path, nuclear: str | None, membrane: str | None
) -> tuple[list[str], list[str]]:
    """Return all channel labels of the first image in `directory`, and the two for CellLENS."""
    from .image_file import open_image

    paths = [directory] if find_mosaics(directory) else _list_images(directory)
    if not paths:
        return [], []
    with open_image(paths[0]) as image:
        labels = [image.get_channel_label(index) for index in range(len(image.channel_names))]
        return labels, [labels[index] for index in image.select_stain_channels(nuclear, membrane)]


def _find_transform(path: Path, image_count: int) -> MosaicTransform | None:
    """Return the mosaic transform of the image file or directory of mosaics at `path`, if any."""
    if path.is_dir():
        directory = next(iter(find_mosaics(path).values())).parent
        if not (directory / MOSAIC_TRANSFORM_FILE).is_file():
            raise InputError(
                f"{path.name}: the mosaics cannot be aligned with the cells without "
                f"{MOSAIC_TRANSFORM_FILE}. Put that file beside them."
            )
        return read_mosaic_transform(directory / MOSAIC_TRANSFORM_FILE)
    stem = IMAGE_EXTENSION_PATTERN.sub("", path.name)
    per_image_path = path.with_name(f"{stem}_{MOSAIC_TRANSFORM_FILE}")
    if per_image_path.is_file():
        return read_mosaic_transform(per_image_path)
    shared_path = path.with_name(MOSAIC_TRANSFORM_FILE)
    if not shared_path.is_file():
        return None
    if image_count > 1:
        raise InputError(
            f"{MOSAIC_TRANSFORM_FILE} fits one image, and the folder has {image_count}. Give each "
            f"image its own, named like {per_image_path.name}."
        )
    return read_mosaic_transform(shared_path)


def _read_slide_image(
    path: Path,
    transform: MosaicTransform | None,
    options: ImageOptions,
    with_masks: bool,
    files: dict[str, bytes],
) -> SlideImage:
    """Read the image at `path`, and add its JPEG and any channel masks to `files`."""
    # The image libraries are slow to import, so a run without images does not import them.
    from .image_file import open_image

    def add_file(buffer: io.BytesIO, extension: str) -> str:
        content = buffer.getvalue()
        name = hashlib.sha256(content).hexdigest()[:24] + extension
        files[name] = content
        return name

    jpeg_buffer = io.BytesIO()
    stored_masks = None
    with open_image(path) as image:
        image.render_preview(options.image_channel).save(jpeg_buffer, "JPEG", quality=_JPEG_QUALITY)
        if with_masks:
            nuclear, membrane = image.select_stain_channels(options.nuclear, options.membrane)
            masks = np.stack([image.compute_channel_mask(index) for index in (nuclear, membrane)])
            mask_buffer = io.BytesIO()
            np.save(mask_buffer, np.packbits(masks, axis=2))
            stored_masks = StoredChannelMasks(
                file=add_file(mask_buffer, ".npy"),
                width=masks.shape[2],
                channels=(image.get_channel_label(nuclear), image.get_channel_label(membrane)),
            )
    fields: dict[str, object] = {
        "file": add_file(jpeg_buffer, ".jpg"),
        "width": image.width,
        "height": image.height,
        "pixel_size": image.pixel_size,
        "stains": stored_masks,
    }
    if transform:
        fields["origin"] = transform.origin
        # The metadata take precedence, as a resampled mosaic no longer matches its transform.
        fields["pixel_size"] = image.pixel_size or transform.pixel_size
    return SlideImage.parse(fields)


def _list_images(directory: Path) -> list[Path]:
    """Return the image files in `directory`, and its directories of mosaics as one image each."""

    def is_image(path: Path) -> bool:
        if path.is_dir():
            return bool(find_mosaics(path))
        return bool(re.search(READABLE_IMAGE_EXTENSION_PATTERN, path.name, re.IGNORECASE))

    return sorted(filter(is_image, directory.glob("[!.]*")))


def _normalise_stem(name: str) -> str:
    return IMAGE_EXTENSION_PATTERN.sub("", name).strip().casefold()


def _match_images(directory: Path, slides: list[str], progress: Progress) -> dict[str, Path]:
    """Return the image in `directory` that is named after each slide, for slides that have one."""
    if not directory.is_dir():
        raise InputError(
            f"{directory} is not a folder. Specify the folder of the images.", options=["images"]
        )
    paths_by_stem: dict[str, list[Path]] = {}
    for path in _list_images(directory):
        paths_by_stem.setdefault(_normalise_stem(path.name), []).append(path)
    paths_by_slide = {
        slide: paths for slide in slides if (paths := paths_by_stem.get(_normalise_stem(slide)))
    }
    if not paths_by_slide and (slide := _find_mosaic_slide(directory, slides)):
        paths_by_slide = {slide: [directory]}
    if not paths_by_slide:
        file_names = format_list((paths[0].name for paths in paths_by_stem.values()), 3)
        raise InputError(
            f"No image in {directory} is named after a slide. Name each like "
            f"{_normalise_stem(slides[0])}.tiff; the folder has "
            f"{file_names or 'no TIFF, PNG or JPEG'}."
        )
    for slide, paths in paths_by_slide.items():
        if len(paths) > 1:
            raise InputError(
                f"{format_list(path.name for path in paths)} are all named after the slide "
                f'"{slide}". Keep one of them in the folder.'
            )
    notice = f"Images: {format_count(len(paths_by_slide), 'slide')}."
    if unmatched_slides := [slide for slide in slides if slide not in paths_by_slide]:
        notice += f" There is no image of {format_list(unmatched_slides)}."
    progress.report_notice(notice)
    return {slide: paths[0] for slide, paths in paths_by_slide.items()}


def _find_mosaic_slide(directory: Path, slides: list[str]) -> str | None:
    """If `directory` holds the mosaics of one region, return the slide that it belongs to."""
    if not find_mosaics(directory):
        return None
    region = directory.resolve().parent if directory.name == "images" else directory.resolve()
    region_stem = _normalise_stem(region.name)
    candidates = [slide for slide in slides if _normalise_stem(slide) == region_stem] or slides
    return candidates[0] if len(candidates) == 1 else None


def _validate_cells_in_bounds(cohort: Cohort, imaging: Imaging) -> None:
    """Raise if too many cells of a slide lie outside its image, with a margin of 1% per side."""
    for slide, cells in zip(cohort.slides["slide"], cohort.iter_slide_slices(), strict=True):
        if slide not in imaging.pictures:
            continue
        extent = np.array(imaging.get_image_extent(slide))
        relative_positions = (cohort.positions[cells] - imaging.get_bounds(slide)[:2]) / extent
        outside_proportion = np.any(abs(relative_positions - 0.5) > 0.51, axis=1).mean()
        if outside_proportion > _MAX_OUTSIDE_PROPORTION:
            raise InputError(
                f'{outside_proportion:.0%} of the cells of "{slide}" lie outside its image, which '
                f"is {extent[0]:,.6g} by {extent[1]:,.6g} {imaging.position_unit}. Give the image "
                "in which the cells were segmented, and check the position unit and pixel size.",
                options=["position_unit", "pixel_size"],
            )
