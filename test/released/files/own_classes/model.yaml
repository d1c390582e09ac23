format_version: 2
origin:
  licence: Apache-2.0
  derived_from: []
  runs:
  - {data: 'Simulation (fusion-perception simulate): 1701 sweeps, 0 images and 0 object crops', command: fusion-perception train clear weather --minutes 56 --out simulated}
  - {data: 'drive_0000, model-labelled by simulated and corrected (its owner): 3 sweeps, 3 images and 0 object crops', command: fusion-perception train labels --from simulated --out own_classes}
encoding:
  classes: [car, truck, pedestrian, cyclist]
  cell_m: 0.25
  pillar_channels: 40
  focal_px: 480.0
  refiner_points: 128
camera:
fusion:
  onnx: {name: fusion.onnx, sha256: 96c41c1ebc9af9abe866106a11cead94dae770131d9ac3636720f2b53a5c246e}
  weights: {name: fusion.safetensors, sha256: 28ca04cdcf27b480b511853d22ac541647f0bd04075e1ec103c2cb0cfc6d6d4c}
  input:
    smallest: [1, 80, 80, 40]
    usual: [1, 560, 560, 40]
    largest: [1, 960, 960, 40]
  steps: 7704
  cpu: {name: fusion.cpu.onnx, sha256: f2002186cdbdc0ba49ffb2498adfcaac5fe4527c6a7f9654531d2a975f6a238a}
  source:
refiner:
  onnx: {name: refiner.onnx, sha256: c914f235347b38cb49bc9360b8aba85e62cd7e5a67257f63ad6e2e0bcd06a5c7}
  weights: {name: refiner.safetensors, sha256: 6d9dcf43e6c41655dbdaf0b81fd5c535150d63418fe34b5d2d108c2c83ffac4d}
  input:
    smallest: [1, 1, 128, 16]
    usual: [1, 48, 128, 16]
    largest: [1, 300, 128, 16]
  steps: 8891
  cpu:
  source:
sparse: true
radar: false
width: 1.0
own_classes:
  like: {taxi: car, traffic_cone: pedestrian, trailer: car}
  namer:
    onnx: {name: namer.onnx, sha256: bde82061281ef53534d10b5ddc4adbdd5c34f9e4424c3e89471c68ab48c70566}
    weights: {name: namer.safetensors, sha256: 6e8b407bd6857e8ce3d0634f6509051a04049004532ea7976fc0bc7ef4d192d6}
    input:
      smallest: [1, 1, 128, 16]
      usual: [1, 48, 128, 16]
      largest: [1, 300, 128, 16]
    steps: 414
    cpu:
    source:
late:
scores: {}
