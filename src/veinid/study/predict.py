"""The documented import path of `predict`."""

from veinid.inference.predict import predict

__all__ = ["predict"]
