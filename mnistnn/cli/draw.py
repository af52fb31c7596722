from pathlib import Path
lazy import os
lazy import shlex
lazy import subprocess
lazy import threading
lazy import webbrowser

import click

from mnistnn.cli.common import FILE, note
lazy from mnistnn.core.wording import file_name
lazy from mnistnn.model.model import PACKAGED_NAME, load_model
lazy from mnistnn.views.drawing import make_app, open_server


@click.command()
@click.argument("weights", required=False, type=FILE)
@click.option(
    "--port",
    metavar="N",
    type=click.IntRange(0, 65535),
    default=8228,
    help="The port to listen on (default 8228). If it is taken, a free one is used.",
)
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
def draw(weights: Path | None, port: int, no_browser: bool) -> None:
    """Draw on a local page and watch the layers respond.

    Draw with a mouse, pen, finger or the keyboard, or drop a photo. It is read as `predict`
    reads it, with WEIGHTS if you give any. Only this machine can reach the page. Ctrl-C stops it.
    """
    model = load_model(weights) if weights else None
    quoted = subprocess.list2cmdline if os.name == "nt" else shlex.join
    command = quoted(["mnistnn", "draw", *([str(weights)] if weights else [])])
    server = open_server(make_app(model, file_name(weights or PACKAGED_NAME), command), port)
    if port not in (0, server.port):
        note(f"Port {port} is not free, so the page is on port {server.port}.")
    address = f"http://{server.host}:{server.port}/"
    click.echo(f"Draw at {address} (Ctrl-C stops)")
    if not no_browser:  # some browsers return only when they are closed
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    server.serve_forever()
    raise KeyboardInterrupt  # nothing else ends the server, which keeps it to itself
