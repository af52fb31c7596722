"""The drawing page's server. The page only displays: pictures are read here, as `predict` reads them."""

import errno
import logging
import socket
import threading
from base64 import b64encode
from typing import Any

import numpy as np
from flask import Flask, Response, abort, render_template, request
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge
from werkzeug.serving import BaseWSGIServer, make_server

from mnistnn.core import limits
from mnistnn.core.errors import MnistnnError
from mnistnn.handwriting.reading import read_picture
from mnistnn.model.model import Model
from mnistnn.nn.layers import Array
from mnistnn.views.context import percent
from mnistnn.views.inside import layer_activations
from mnistnn.views.pictures import paper_png, signed_png

LOOPBACK = "127.0.0.1"
_BARS = 10
_TOO_LARGE = f"The picture is larger than the limit of {limits.UPLOAD_BYTES >> 20} MiB. Use a smaller one."
_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"

Json = dict[str, Any]


def make_app(model: Model, name: str) -> Flask:
    app = Flask(__name__)
    # Another site can point a name of its own at this machine, but it then shows in the Host header.
    app.config.update(TRUSTED_HOSTS=[LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=limits.UPLOAD_BYTES)
    one_at_a_time = threading.Lock()  # a large photo needs much memory
    shape = model.metadata.image_stats.shape

    @app.before_request
    def refuse_other_sites() -> None:
        if request.origin not in (None, f"http://{request.host}"):
            abort(403, "Only the drawing page itself may use this server.")

    @app.after_request
    def forbid_outside_assets(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = _POLICY
        return response

    @app.get("/")
    def page() -> str:
        blank = np.zeros(shape, np.uint8)
        resting = {"bars": _bars(model, np.zeros(len(model.classes))), "inside": _inside(model, blank)}
        settings = {"resting": resting, "uploadBytes": limits.UPLOAD_BYTES, "tooLarge": _TOO_LARGE}
        return render_template("draw.html", name=name, model=model, settings=settings)

    @app.post("/read")
    def read() -> Json:
        """From a picture file to its digits, with the layers' response to the last of them."""
        picture = _body()
        with one_at_a_time:
            reading = read_picture(picture, model)
        digits = [
            {
                "label": digit.label,
                "confidence": percent(digit.confidence),
                "box": [int(edge) for edge in digit.box],
                "bars": _bars(model, digit.probabilities),
                "pixels": b64encode(digit.image.astype(np.uint8).tobytes()).decode(),
            }
            for digit in reading.digits
        ]
        inside = _inside(model, reading.digits[-1].image) if digits else None
        return {"text": reading.text, "digits": digits, "inside": inside}

    @app.post("/inside")
    def inside() -> Json:
        """The layers' response to the `pixels` of any digit that /read found."""
        pixels = np.frombuffer(_body(), np.uint8)
        if pixels.size != shape[0] * shape[1]:
            abort(400, f"The model reads {shape[0] * shape[1]} pixels, not {pixels.size}.")
        return _inside(model, pixels.reshape(shape))

    @app.errorhandler(MnistnnError)
    def unreadable(error: MnistnnError) -> tuple[Json, int]:
        return {"error": str(error)}, 400

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> tuple[Json, int]:
        return {"error": _TOO_LARGE if error.code == 413 else error.description}, error.code or 500

    return app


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


def _bars(model: Model, shares: Array) -> list[Json]:
    """The likeliest classes, in the classes' order."""
    likeliest = np.sort(np.argsort(-shares, kind="stable")[:_BARS])
    return [{"label": model.classes[n], "share": float(shares[n]), "text": percent(shares[n])} for n in likeliest]


def _inside(model: Model, image: Array) -> Json:
    layers, traced = [], layer_activations(model, image)
    aspect = max(1, 5 / len(traced))  # the fewer the layers, the wider each one's place
    for activation in traced:
        sheet = activation.sheet(20 if activation.values.ndim == 1 and activation.values.size <= 16 else aspect)
        layers.append(
            {
                "name": activation.name,
                "kind": activation.kind,
                "size": sheet.caption,
                "picture": signed_png(sheet.values),
            }
        )
    return {"prepared": paper_png(image), "layers": layers}
