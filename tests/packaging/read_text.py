"""Prints as JSON what rapidocr reads in a picture, with the module that the argument names as its onnxruntime."""

import importlib
import json
import sys
from pathlib import Path

sys.modules["onnxruntime"] = importlib.import_module(sys.argv[1])
rapidocr = importlib.import_module("rapidocr")

# It has to make do with the models in its wheel, and with the alphabet in their metadata.
importlib.import_module("rapidocr.utils.download_file").DownloadFile.run = lambda _: sys.exit("it asked for a download")
models = Path(rapidocr.__file__).parent / "models"
params = {f"{part}.model_path": str(next(models.glob(f"*_{part.lower()}_*.onnx"))) for part in ("Det", "Cls", "Rec")}
reader = rapidocr.RapidOCR(params=params | {"Det.limit_side_len": 128})
found = reader(sys.argv[2])
engines = [type(part.session.session).__module__ for part in (reader.text_det, reader.text_cls, reader.text_rec)]
print(json.dumps({"texts": found.txts, "scores": found.scores, "boxes": found.boxes.tolist(), "engines": engines}))
