"""A gallery is a file of enrolled hands, for identification and verification with the ridge matcher."""

from veinid.core.errors import UserError
from veinid.detection.hand import UnusableImage
from veinid.gallery.clips import Clip
from veinid.gallery.decisions import Candidate, Enrollment, Identification, Import, Verification
from veinid.gallery.gallery import Gallery

__all__ = [
    "Candidate",
    "Clip",
    "Enrollment",
    "Gallery",
    "Identification",
    "Import",
    "UnusableImage",
    "UserError",
    "Verification",
]
