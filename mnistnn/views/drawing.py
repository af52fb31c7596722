"""The drawing page's server. The page only displays: pictures are read here, as `predict` reads them."""

import errno
import logging
import math
import socket
import threading
import uuid
from base64 import b64encode
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from flask import Flask, Response, abort, render_template, request
from PIL import ImageOps
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge
from werkzeug.serving import BaseWSGIServer, make_server

from mnistnn.core import limits
from mnistnn.core.errors import MnistnnError
from mnistnn.handwriting.networks import packaged_model, parted_by_job
from mnistnn.handwriting.reading import read_counting_changes
from mnistnn.handwriting.results import Reading, Symbol
from mnistnn.images.changes import Changes
from mnistnn.images.picture import Picture, open_picture
from mnistnn.model.model import Model
from mnistnn.nn.layers import Array
from mnistnn.views.context import likeliest
from mnistnn.views.labels import class_list, format_confidence, short_names
from mnistnn.views.layers import layer_activations
from mnistnn.views.pictures import paper_png, picture_url, signed_png

LOOPBACK = "127.0.0.1"
_BARS = 10
_PREVIEW = 1920, 1440  # four times the drawing area, so that a cell can be enlarged
_TOO_LARGE = f"The picture is larger than the limit of {limits.UPLOAD_BYTES >> 20} MiB. Use a smaller one."
_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
# Flask would ask the system, and some Windows machines call a script text/plain, which browsers refuse to run.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css"}

Json = dict[str, Any]


class _Answers:
    """What the server says about one model. A tab can outlive the server, so each answer describes the model too."""

    def __init__(self, given: Model | None, name: str, command: str) -> None:
        self.given = [given] if given else []
        # The layers that are shown are those of a model for single digits, even where the line reader answers.
        self.model = model = next(iter(parted_by_job(self.given)[1]), None) or packaged_model()
        self.shape = model.metadata.image_stats.shape
        self.names = short_names(model.classes, 20)
        self.one_at_a_time = threading.Lock()  # a large photo needs much memory
        self.about = {
            "id": uuid.uuid4().hex,
            "name": name,
            "classes": class_list(model.classes),
            "input": "{}×{}".format(*self.shape),
            "command": command,
        }

    def page(self) -> str:
        settings = {"blank": self.blank(), "uploadBytes": limits.UPLOAD_BYTES, "tooLarge": _TOO_LARGE}
        return render_template("draw.html", settings=settings)

    def blank(self) -> Json:
        return self._answer(Reading([]))

    def read(self) -> Json:
        """From a picture file to its digits. With ?preview, also the picture as it was read."""
        content = _body()
        with self.one_at_a_time:
            picture = open_picture(content)
            reading = read_counting_changes(picture, self.given, None, Changes(), None)  # the page shows the result
        return self._answer(reading) | ({"preview": _preview(picture)} if "preview" in request.args else {})

    def activations(self) -> Json:
        """The layers' response to the `pixels` of any digit that /read found."""
        pixels = np.frombuffer(_body(), np.uint8)
        if request.args.get("model", self.about["id"]) != self.about["id"]:
            abort(409, "That digit was read by an earlier model.")
        if pixels.size != math.prod(self.shape):
            abort(400, f"The model reads {math.prod(self.shape)} pixels, not {pixels.size}.")
        return _activations(self.model, pixels.reshape(self.shape))

    def _answer(self, reading: Reading) -> Json:
        """The digits, with the layers' response to the last of them, or to a blank."""
        digits = reading.digits
        return {
            "model": self.about,
            "text": reading.text,
            "confidence": format_confidence(reading.confidence) if digits else None,
            "illegible": reading.illegible,
            "table": _table(reading),
            "digits": [self._digit(digit) for digit in digits],
            "blankBars": _bars(self.names, np.zeros(len(self.names))),
            "activations": _activations(self.model, digits[-1].image if digits else np.zeros(self.shape, np.uint8)),
        }

    def _digit(self, digit: Symbol) -> Json:
        return {
            "label": digit.label,
            "confidence": format_confidence(digit.confidence),
            "box": [int(edge) for edge in digit.box],
            "bars": _bars(self.names, digit.probabilities),
            "pixels": b64encode(digit.image.astype(np.uint8).tobytes()).decode(),
        }


def make_app(model: Model | None, name: str, command: str = "mnistnn draw") -> Flask:
    """Without a model, it answers as `predict` does.

    `command` is what the page suggests, with its port, once the server has stopped.
    """
    app = Flask(__name__)
    # Another site can point a name of its own at this machine, but it then shows in the Host header.
    app.config.update(TRUSTED_HOSTS=[LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=limits.UPLOAD_BYTES)
    app.before_request(_refuse_other_sites)
    app.after_request(_set_headers)
    app.register_error_handler(MnistnnError, lambda error: ({"error": str(error)}, 400))
    app.register_error_handler(HTTPException, _refused)

    answers = _Answers(model, name, command)
    app.get("/")(answers.page)
    app.get("/model", endpoint="model")(lambda: answers.about)
    app.post("/blank")(answers.blank)
    app.post("/read")(answers.read)
    app.post("/activations")(answers.activations)
    return app


def _refuse_other_sites() -> None:
    if request.origin not in (None, f"http://{request.host}"):
        abort(403, "Only the drawing page itself may use this server.")


def _set_headers(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = _POLICY
    if response.status_code < 400 and (media_type := _MEDIA_TYPES.get(PurePosixPath(request.path).suffix)):
        response.mimetype = media_type
    return response


def _refused(error: HTTPException) -> tuple[Json, int]:
    return {"error": _TOO_LARGE if error.code == 413 else error.description}, error.code or 500


def open_server(app: Flask, port: int) -> BaseWSGIServer:
    """Listens on this machine only: at `port`, or at a free one if that cannot be had."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # or every stroke prints a line
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise
        listener = socket.create_server((LOOPBACK, 0))
    with listener:
        return make_server(LOOPBACK, listener.getsockname()[1], app, threaded=True, fd=listener.fileno())


def _body() -> bytes:
    content = request.get_data()
    # An upload that does not state its length is cut at the limit, without an error.
    if request.content_length is None and len(content) >= limits.UPLOAD_BYTES:
        raise RequestEntityTooLarge
    return content


def _preview(picture: Picture) -> Json:
    """Browsers cannot show every format, nor do they all turn a picture upright as the reader does."""
    small = ImageOps.contain(picture.image, _PREVIEW) if max(picture.image.size) > max(_PREVIEW) else picture.image
    return {"url": picture_url(small, "jpeg", quality=90), "width": picture.size[0], "height": picture.size[1]}


def _table(reading: Reading) -> list[list[Json]] | None:
    """Only if the numbers stand in several rows and several columns."""
    if len(reading.lines) < 2:
        return None
    if len({column for row in reading.table for column, cell in enumerate(row) if cell.number}) < 2:
        return None
    return [[{"text": cell.text, "doubtful": cell.doubtful, "box": cell.box} for cell in row] for row in reading.table]


def _bars(names: list[str], probabilities: Array) -> list[Json]:
    best = probabilities.argmax() if probabilities.any() else None
    return [
        {
            "label": names[n],
            "probability": float(probabilities[n]),
            "text": "" if best is None else format_confidence(probabilities[n]),
            "best": bool(n == best),
        }
        for n in likeliest(probabilities, _BARS)
    ]


def _activations(model: Model, image: Array) -> Json:
    layers = layer_activations(model, image)
    shown = []
    aspect = max(1, 5 / len(layers)) if len(layers) <= 8 else 2  # few layers get wide places, and many get low ones
    for layer in layers:
        heatmap = layer.heatmap(20 if layer.values.ndim == 1 and layer.values.size <= 16 else aspect)
        shown.append(
            {
                "name": layer.name,
                "description": layer.description,
                "size": heatmap.caption,
                "inBlock": layer.in_block,
                "picture": signed_png(heatmap.values),
            }
        )
    return {"prepared": paper_png(image), "layers": shown}
