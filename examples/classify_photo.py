"""Names what a photograph shows, with timm's ResNet-50. The default is one that comes with scikit-learn.

python examples/classify_photo.py [PHOTO]
"""

import sys
from importlib import resources
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
from PIL import Image

import kiln

network = timm.create_model("hf_hub:timm/resnet50.a1_in1k", pretrained=True).eval()
prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
photo = sys.argv[1] if len(sys.argv) > 1 else resources.files("sklearn") / "datasets/images/china.jpg"
image = prepare(Image.open(photo).convert("RGB"))[None]

path = Path.home() / ".cache/kiln/resnet50.onnx"
if not path.exists():
    path.parent.mkdir(parents=True, exist_ok=True)
    exported = torch.onnx.export(
        network, image, input_names=["image"], output_names=["logits"], verbose=False
    )
    exported.save(path)

feeds = {"image": image.numpy()}
logits = kiln.compile(path).run(feeds)["logits"]

labels = timm.data.ImageNetInfo()
top = torch.tensor(logits[0]).softmax(0).topk(3)
for probability, index in zip(top.values.tolist(), top.indices.tolist(), strict=True):
    print(f"{probability:6.1%}  {labels.index_to_description(index)}")

np.testing.assert_allclose(logits, onnxruntime.InferenceSession(path).run(None, feeds)[0], atol=1e-3)
print("ONNX Runtime agrees.")
