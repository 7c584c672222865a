"""Read back the images that a tissue figure embeds."""

import base64
import io

import numpy as np
from PIL import Image


def read_pixels(layout_image, x, y):
    """Return the (positions, 3) RGB values of a Plotly layout image at slide coordinates."""
    image = Image.open(io.BytesIO(base64.b64decode(layout_image.source.partition(",")[2])))
    columns = (np.asarray(x) - layout_image.x) / layout_image.sizex * image.width
    rows = (np.asarray(y) - layout_image.y) / layout_image.sizey * image.height
    return np.asarray(image.convert("RGB"))[rows.astype(int), columns.astype(int)]
