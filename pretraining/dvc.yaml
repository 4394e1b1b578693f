# The pipeline of the shipped weights. It is a DVC project of its own, so that `dvc repro` in the root never starts it.
# The library's files are listed one by one: outside its project, DVC would hash a directory with its bytecode.
stages:
  assets:
    cmd: PYTHONPATH=..:../src python -m pretraining.veinnet.assets
    deps:
      - veinnet/assets.py
      - params.py
      - ../src/veinid/datasets/synthetic/anatomy.py
      - ../src/veinid/datasets/synthetic/drawing.py
      - ../src/veinid/datasets/synthetic/hands.py
      - ../src/veinid/datasets/synthetic/textures.py
      - ../src/veinid/datasets/synthetic/veins.py
      - ../src/veinid/datasets/synthetic/venous_network.py
    params: [assets]
    outs: [outputs/vein_patterns.npy, outputs/hands.npy]

  veinnet:
    cmd: PYTHONPATH=..:../src python -m pretraining.veinnet.train
    deps:
      - veinnet
      - export.py
      - params.py
      - resumption.py
      - ../src/veinid/detection/params.py
      - ../src/veinid/matching/veinnet.py
      - ../src/veinid/networks/veinnet.py
      - ../src/veinid/preprocessing/bandpass.py
      - ../src/veinid/preprocessing/params.py
      - outputs/vein_patterns.npy
      - outputs/hands.npy
    params: [views, veinnet]
    outs: [outputs/veinnet.safetensors, outputs/veinnet.onnx]

  detector:
    cmd: PYTHONPATH=..:../src python -m pretraining.detector.train
    deps:
      - detector
      - export.py
      - params.py
      - resumption.py
      - ../src/veinid/datasets/synthetic/anatomy.py
      - ../src/veinid/datasets/synthetic/backgrounds.py
      - ../src/veinid/datasets/synthetic/drawing.py
      - ../src/veinid/datasets/synthetic/foliage.py
      - ../src/veinid/datasets/synthetic/hands.py
      - ../src/veinid/datasets/synthetic/scenes.py
      - ../src/veinid/datasets/synthetic/textures.py
      - ../src/veinid/datasets/synthetic/veins.py
      - ../src/veinid/detection/detector.py
      - ../src/veinid/detection/resampling.py
      - ../src/veinid/detection/weights/1
      - ${detector.veindeep}
    params: [detector]
    outs: [outputs/survey.onnx, outputs/inspection.onnx]

  # These replace the weights in the package. They list no outputs, which DVC would delete before copying.
  install_veinnet:
    cmd:
      - cp outputs/veinnet.safetensors ../src/veinid/networks/
      - cp outputs/veinnet.onnx ../src/veinid/matching/
    deps: [outputs/veinnet.safetensors, outputs/veinnet.onnx]

  install_detector:
    cmd: cp outputs/survey.onnx outputs/inspection.onnx ../src/veinid/detection/weights/2/
    deps: [outputs/survey.onnx, outputs/inspection.onnx]
