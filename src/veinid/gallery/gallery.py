"""The public interface of a gallery: enrollment, identification, verification and maintenance."""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import RLock
from typing import Self

import numpy as np
import PIL.Image

from veinid.core.errors import UserError, format_truncated_list
from veinid.core.files import write_atomically
from veinid.detection.hand import UnusableImage
from veinid.gallery import inputs
from veinid.gallery.capture import Capture
from veinid.gallery.database import GalleryNotFoundError, compact_database, open_transaction
from veinid.gallery.decisions import Enrollment, Identification, Import, Verification
from veinid.gallery.enrollment import EnrollmentSample, find_duplicate_enrollment, find_inconsistent_samples
from veinid.gallery.frames import ImageInput, to_path
from veinid.gallery.index import GalleryIndex, read_matcher_params
from veinid.gallery.inputs import Presentation, validate_hand_name
from veinid.gallery.patterns import read_noise_model, write_noise_model
from veinid.gallery.store import GalleryStore
from veinid.matching.ridge.calibration import DEFAULT_CALIBRATION, Calibration, fit_calibration, validate_calibration
from veinid.matching.ridge.compare import compare_templates
from veinid.matching.ridge.noise_model import SensorNoiseModel
from veinid.matching.ridge.params import DEFAULT_RIDGE_PARAMS, RidgeParams
from veinid.matching.ridge.rates import DEFAULT_FMR, DEFAULT_FPIR, validate_rate
from veinid.matching.ridge.visualization import draw_overlay

MAX_CALIBRATION_PAIRS = 1_000_000  # more pairs would only add run time


class Gallery:
    """A gallery file. Every call sees what other processes have committed, and threads may share the object."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not (validated_path := to_path(path)):
            raise UserError(f"path must be the path of a gallery file, not {type(path).__name__}")
        self.path = validated_path
        self._cached_index: GalleryIndex | None = None
        self._lock = RLock()

    def __reduce__(self) -> tuple[type[Self], tuple[Path]]:
        """Pickle only the path, so that another process opens the file itself."""
        return type(self), (self.path.resolve(),)

    def enroll(self, hand: str, images: Presentation, force: bool = False) -> int:
        """Add all of `images` or none, creating the file if necessary, and return the hand's total number of images.

        A video file or a Clip adds its best frames. Unless `force` is set, raise UserError if an image's quality is
        too low, or if the images show more than one hand, or a hand that is already enrolled under another name.
        """
        return self.enroll_with_quality(hand, images, force).images

    def enroll_with_quality(self, hand: str, images: Presentation, force: bool = False) -> Enrollment:
        """Do what `enroll` does, and also return the lowest quality among the images."""
        hand = inputs.validate_new_hand_name(hand)
        captures = inputs.acquire_references(inputs.expand_images(images), self._read_params())
        if not force and (
            errors := [capture.describe_low_quality() for capture in captures if not capture.is_enrollable]
        ):
            raise UnusableImage("; ".join(errors))
        with self._open_for_enrollment() as index:
            index.update_noise_model([hand] * len(captures), [capture.template for capture in captures])
            samples = EnrollmentSample.from_captures(hand, captures, index)
            if not force:
                _validate_enrollment(hand, samples, index)
            index.add(hand, [sample.template for sample in samples])
            image_count = index.image_counts[hand]
        quality = min((capture.quality for capture in captures), key=lambda quality: quality.score)
        return Enrollment(hand, image_count, quality.score, quality.reason)

    def enroll_all(self, images: Iterable[tuple[str, ImageInput]]) -> Import:
        """Enroll (hand, image) pairs in one transaction, skipping each image that `enroll` would reject."""
        from veinid.core.progress import iter_with_progress, map_parallel

        hands, image_inputs = inputs.split_labeled_images(images)
        sources = inputs.describe_sources(image_inputs)
        acquire = partial(inputs.try_acquire, params=self._read_params())
        acquisitions = map_parallel(acquire, image_inputs, sources, description="read")
        captures_by_hand, result = defaultdict(list), Import({}, [])
        for hand, captures_or_error in zip(hands, acquisitions, strict=True):
            if isinstance(captures_or_error, str):
                result.refused.append(captures_or_error)
                continue
            for capture in captures_or_error:
                if capture.is_enrollable:
                    captures_by_hand[hand].append(capture)
                else:
                    result.refused.append(capture.describe_low_quality())
        with self._open_for_enrollment() as index:
            index.update_noise_model(
                [hand for hand, captures in captures_by_hand.items() for _ in captures],
                [capture.template for captures in captures_by_hand.values() for capture in captures],
            )
            for hand, captures in iter_with_progress(captures_by_hand.items(), "enroll"):
                samples = EnrollmentSample.from_captures(hand, captures, index)
                reasons = find_inconsistent_samples(hand, samples, index)
                result.refused.extend(f"{samples[row].source} is refused: {reason}" for row, reason in reasons.items())
                consistent_samples = [sample for row, sample in enumerate(samples) if row not in reasons]
                if duplicate_message := find_duplicate_enrollment(hand, consistent_samples, index, search_all=False):
                    result.refused.append(f"{hand} is refused: {duplicate_message}")
                elif consistent_samples:
                    index.add(hand, [sample.template for sample in consistent_samples])
                    result.added[hand] = len(consistent_samples)
        return result

    def identify(
        self, image: Presentation, fmr: float = DEFAULT_FMR, false_alarms: float = DEFAULT_FPIR
    ) -> Identification:
        """Search the gallery for the hand in `image`, which may also be a video file or an iterable of frames.

        `false_alarms` is the target false-positive identification rate (FPIR): the fraction of non-mated probes that
        may be accepted, however many hands are enrolled. The threshold is at least that of `verify` at `fmr`.
        """
        validate_rate("fmr", fmr)
        validate_rate("false_alarms", false_alarms, max_rate=0.5)
        capture = self._acquire_probe(image)
        with self._open_for_reading() as index, inputs.label_rejections(capture.source):
            return index.identify(capture, fmr, false_alarms)

    def verify(
        self, hand: str, image: Presentation, fmr: float = DEFAULT_FMR, picture: str | os.PathLike[str] | None = None
    ) -> Verification:
        """Decide whether `image`, a video file or an iterable of frames shows `hand`, at the false match rate `fmr`.

        If `picture` is given, write an overlay of the two aligned vein patterns to that PNG file.
        """
        validate_rate("fmr", fmr)
        overlay_path = None if picture is None else self._validate_overlay_path(picture, image)
        hand = validate_hand_name(hand)
        capture = self._acquire_probe(image, hand)
        with self._open_for_reading() as index:
            self._require_hand(index, hand)
            probe = index.prepare_probe(capture.template)
            claim = index.compare_with_hand(probe, hand, fmr)
            if overlay_path is not None:
                with write_atomically(overlay_path, private=True) as temporary_path:
                    overlay = draw_overlay(probe.field, probe.align_reference(index[claim.row]))
                    PIL.Image.fromarray(overlay).save(temporary_path)
            with inputs.label_rejections(capture.source):
                return index.verify(probe, claim, fmr, capture.quality)

    def hands(self) -> dict[str, int]:
        """Return the number of images of each enrolled hand."""
        with open_transaction(self.path, "read") as store:
            return store.count_images()

    def remove(self, hand: str) -> None:
        """Delete `hand`, and overwrite its name and its templates in the file."""
        with open_transaction(self.path, "write") as store:
            noise_model = read_noise_model(store, read_matcher_params(store))
            if not store.delete(validate_hand_name(hand)):
                raise UserError(f"{self.path} has no hand {hand}")
            is_empty = len(store.count_images()) == 1  # counted at the start of the transaction
            write_noise_model(store, replace(noise_model, patterns=()) if is_empty else noise_model)
            store.update_digest()
        with self._lock:
            self._cached_index = None
        try:
            compact_database(self.path)
        except UserError as error:
            message = f"{hand} is removed, but copies of its bytes may remain until the next removal: {error}"
            warnings.warn(message, stacklevel=2)

    def calibrate(self, images: Iterable[tuple[str, ImageInput]] | None = None) -> Calibration:
        """Fit, store and return a calibration, from the non-mated pairs among `images` or else the enrolled images.

        `images` holds (hand, image) pairs.
        """
        with self._open_for_reading() as index:
            params, hands = index.params, index.hands
            templates = list(index) if images is None else []
        if images is not None:
            hands, image_inputs = inputs.split_labeled_images(images)
            templates = [inputs.acquire_probe(image, params).template for image in image_inputs]
            noise_model = SensorNoiseModel.fit(hands, templates, params)
            templates = [noise_model.denoise(template) for template in templates]
        labels = np.array(hands, str)
        probe_stride = len(hands) ** 2 // MAX_CALIBRATION_PAIRS + 1
        scores = compare_templates(templates[::probe_stride], templates, params)
        calibration = fit_calibration(scores, labels[::probe_stride], labels)
        is_mated = labels[::probe_stride, None] == labels
        is_mated[np.arange(len(scores)), np.arange(0, len(labels), probe_stride)] = False  # an image against itself
        validate_calibration(calibration, np.max(scores * is_mated, axis=1))
        return self._store_calibration(calibration)

    def reset_calibration(self) -> Calibration:
        """Store and return the default calibration."""
        return self._store_calibration(DEFAULT_CALIBRATION)

    def _acquire_probe(self, image: Presentation, claimed_hand: str | None = None) -> Capture:
        """Check the gallery and the claim, and then read the probe outside any transaction, since a clip is slow."""
        with self._open_for_reading() as index:
            params = index.params
            if claimed_hand is not None:
                self._require_hand(index, claimed_hand)
        return inputs.acquire_probe(image, params)

    def _require_hand(self, index: GalleryIndex, hand: str) -> None:
        if not index.image_counts[hand]:
            raise UserError(f"{self.path} has no hand {hand}")

    def _store_calibration(self, calibration: Calibration) -> Calibration:
        with open_transaction(self.path, "write") as store:
            store.write_setting("calibration", calibration.model_dump_json())
            store.update_digest()
        return calibration

    def _read_params(self) -> RidgeParams:
        """Return the stored matcher parameters, or the defaults if the gallery does not exist yet."""
        with suppress(GalleryNotFoundError), open_transaction(self.path, "read") as store:
            return read_matcher_params(store)
        return DEFAULT_RIDGE_PARAMS

    @contextmanager
    def _open_for_reading(self) -> Iterator[GalleryIndex]:
        with self._lock, open_transaction(self.path, "read") as store:
            self._cached_index = _load_index(store, self._cached_index)
            yield self._cached_index

    @contextmanager
    def _open_for_enrollment(self) -> Iterator[GalleryIndex]:
        """Yield the index within a write transaction. It is cached again only if the transaction commits.

        The index leaves the cache meanwhile, so other threads search the committed state without waiting.
        """
        with open_transaction(self.path, "create") as store:
            with self._lock:
                cached_index, self._cached_index = self._cached_index, None
            index = _load_index(store, cached_index)
            yield index
            index.content_digest = store.update_digest()
        with self._lock:
            self._cached_index = index

    def _validate_overlay_path(self, path: str | os.PathLike[str], image: Presentation) -> Path:
        """Return `path` if it names a PNG file that is neither the gallery nor the probe image."""
        overlay_path = to_path(path)
        if not overlay_path or overlay_path.suffix.lower() != ".png":
            raise UserError(f"picture must be a path that ends in .png, not {path!s:.200}")
        input_paths = [input_path.resolve() for input_path in (self.path, to_path(image)) if input_path]
        if overlay_path.resolve() in input_paths:
            raise UserError(f"picture would overwrite the input file {overlay_path}")
        return overlay_path


def _load_index(store: GalleryStore, cached_index: GalleryIndex | None) -> GalleryIndex:
    """Return `cached_index`, bound to `store`, or a new index if the file has changed."""
    if cached_index is None or cached_index.content_digest != store.content_digest:
        return GalleryIndex(store)
    cached_index.store = store
    return cached_index


def _validate_enrollment(hand: str, samples: list[EnrollmentSample], index: GalleryIndex) -> None:
    """Raise UserError if `samples` show more than one hand, or a hand that is enrolled under another name."""
    if reasons := find_inconsistent_samples(hand, samples, index):
        sources = format_truncated_list([samples[row].source for row in reasons])
        reason = max(reasons.values(), key=len)
        raise UserError(f"{sources}: {reason}, so nothing was added. Omit it, or force the enrollment")
    if duplicate_message := find_duplicate_enrollment(hand, samples, index):
        raise UserError(f"{duplicate_message}, so {hand} was not enrolled. Use that name, or force the enrollment")
