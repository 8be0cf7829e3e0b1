"""Pictures, drawn with matplotlib."""

ENDINGS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
