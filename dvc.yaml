# Each stage lists the code, the files and the sections of params.yaml that it reads.
# The files in data/digests/ stand for what cannot be listed here: a method's plugins and its weights file.
stages:
  check:
    cmd: python -m stages.check
    deps: [stages/check.py, stages/__init__.py, src/veinid, methods]
    params:
      - params.yaml:
    outs:
      - data/checked.txt
      - data/digests
      - data/weights: {cache: false, persist: true}  # links to the weights files, so that DVC sees one change

  download:
    cmd: python -m stages.download
    deps:
      - stages/download.py
      - stages/__init__.py
      - src/veinid/__init__.py
      - src/veinid/core
      - src/veinid/config
      - src/veinid/detection
      - src/veinid/datasets
      - data/checked.txt
      - ${data.folder.manifest}
      - remote://local-images  # the directory that `veinid images` names
    params: [data]
    outs: [data/raw]

  locate:
    cmd: python -m stages.locate
    deps:
      - stages/locate.py
      - stages/__init__.py
      - src/veinid/__init__.py
      - src/veinid/core
      - src/veinid/config
      - src/veinid/detection
      - src/veinid/datasets
      - src/veinid/preprocessing
      - data/raw
    params: [data, hand]
    outs: [data/hands]

  audit:
    cmd: python -m stages.audit
    deps: [stages/audit.py, stages/__init__.py, src/veinid, data/raw, data/hands]
    params: [data, matchers.ridge]
    outs: [reports/audit.json, reports/quality.json]

  split:
    cmd: python -m stages.split
    deps:
      - stages/split.py
      - stages/__init__.py
      - src/veinid/__init__.py
      - src/veinid/core
      - src/veinid/config
      - src/veinid/detection
      - src/veinid/datasets
      - data/raw
      - data/hands
    params: [data, split]
    outs: [data/split.csv]

  bias:
    cmd: python -m stages.bias
    deps:
      - stages/bias.py
      - stages/__init__.py
      - src/veinid/__init__.py
      - src/veinid/core
      - src/veinid/config
      - src/veinid/detection
      - src/veinid/preprocessing
      - data/digests/variants.json
      - data/hands
    params: [grid.variants, grid.pooling_inputs, bias]
    outs: [data/corrected.npy]

  variants:
    cmd: python -m stages.variants
    deps:
      - stages/variants.py
      - stages/__init__.py
      - src/veinid/__init__.py
      - src/veinid/core
      - src/veinid/config
      - src/veinid/detection
      - src/veinid/preprocessing
      - data/digests/variants.json
      - data/hands
      - data/corrected.npy
    params: [grid.variants, grid.pooling_inputs, hand, bias, variants]
    outs: [data/variants]

  train:
    matrix:
      network: ${grid.networks}
      variant: ${grid.variants}
    cmd: python -m stages.train ${item.network} ${item.variant}
    deps:
      - stages/train.py
      - stages/__init__.py
      - src/veinid/__init__.py
      - src/veinid/core
      - src/veinid/config
      - src/veinid/datasets
      - src/veinid/evaluation
      - src/veinid/networks
      - data/digests/networks/${item.network}.json
      - data/split.csv
      - data/variants/${item.variant}.npy
      - data/variants/${item.variant}.json
    params:
      - train
      - networks.${item.network}
    outs:
      - runs/networks/${item.network}-${item.variant}
      - dvclive/plots/metrics/loss/${item.network}-${item.variant}.tsv: {cache: false}
      - dvclive/plots/metrics/accuracy/${item.network}-${item.variant}.tsv: {cache: false}

  ensemble:
    matrix:
      variant: ${grid.variants}
    cmd: python -m stages.ensemble ${item.variant}
    deps:
      - stages/ensemble.py
      - stages/__init__.py
      - src/veinid/__init__.py
      - src/veinid/core
      - src/veinid/config
      - src/veinid/evaluation
      - runs/networks
    params: [grid.networks, evaluation]
    outs:
      - runs/ensembles/${item.variant}

  activations:
    matrix:
      variant: ${grid.pooling_inputs}
    cmd: python -m stages.activations ${item.variant}
    deps:
      - stages/activations.py
      - stages/__init__.py
      - src/veinid/__init__.py
      - src/veinid/core
      - src/veinid/config
      - src/veinid/networks
      - src/veinid/pooling
      - data/digests/vgg.json
      - data/variants/${item.variant}.npy
    params: [vgg, train.device]
    outs:
      - data/activations/${item.variant}

  pool:
    matrix:
      pooling: ${grid.poolings}
      variant: ${grid.pooling_inputs}
    cmd: python -m stages.pool ${item.pooling} ${item.variant}
    deps:
      - stages/pool.py
      - stages/__init__.py
      - src/veinid/__init__.py
      - src/veinid/core
      - src/veinid/config
      - src/veinid/datasets
      - src/veinid/evaluation
      - src/veinid/pooling
      - data/digests/poolings/${item.pooling}.json
      - data/split.csv
      - data/activations/${item.variant}
      - data/variants/${item.variant}.json
    params: [vgg, pooling, svm]
    outs:
      - runs/poolings/${item.pooling}-${item.variant}

  match:
    matrix:
      matcher: ${grid.matchers}
    cmd: python -m stages.match ${item.matcher}
    deps:
      - stages/match.py
      - stages/__init__.py
      - src/veinid/__init__.py
      - src/veinid/core
      - src/veinid/config
      - src/veinid/detection
      - src/veinid/datasets
      - src/veinid/evaluation
      - src/veinid/preprocessing
      - src/veinid/matching
      - data/digests/matchers/${item.matcher}.json
      - data/raw
      - data/split.csv
      - data/hands
    params: [data, hand, bias, variants, matchers]
    outs:
      - runs/matchers/${item.matcher}

  combine:
    cmd: python -m stages.combine
    deps: [stages/combine.py, stages/__init__.py, src/veinid, methods, data/split.csv, runs]
    params:
      - params.yaml:
    outs: [combined]

  evaluate:
    cmd: python -m stages.evaluate
    deps:
      - stages/evaluate.py
      - stages/__init__.py
      - src/veinid
      - methods
      - data/raw/samples.csv
      - data/split.csv
      - data/variants
      - runs
      - combined
    params:
      - params.yaml:
    outs:
      - reports/details.json
      - reports/inputs.json
      - metrics/gate.json: {cache: false}
      - metrics/plots/det.tsv: {cache: false}
      - metrics/plots/cmc.tsv: {cache: false}
    metrics:
      - metrics/summary.json: {cache: false}
      - metrics/validation.json: {cache: false}
      - metrics/mean.json: {cache: false}

  report:
    cmd: python -m stages.report
    deps:
      - stages/report.py
      - stages/__init__.py
      - src/veinid
      - methods
      - data/digests
      - data/raw
      - data/split.csv
      - data/hands
      - data/variants
      - runs
      - combined
      - reports/audit.json
      - reports/quality.json
      - reports/details.json
      - metrics/repeats.json
    params:
      - params.yaml:
    outs: [reports/index.html, reports/results.md, reports/tables, reports/charts]

plots:
  - dvclive/plots/metrics/loss: {x: step, y: [train_loss, val_loss], x_label: epoch, y_label: cross-entropy}
  - dvclive/plots/metrics/accuracy: {x: step, y: val_accuracy, x_label: epoch, y_label: validation accuracy}
  - metrics/plots/det.tsv: {template: metrics/plots/template.json, title: DET, x: fmr, y: fnmr}
  - metrics/plots/cmc.tsv: {template: metrics/plots/template.json, title: CMC, x: rank, y: identification_rate}
